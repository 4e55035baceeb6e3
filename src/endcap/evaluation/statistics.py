"""How sure a mean over customers is, and how their values are spread."""

import numpy as np

from endcap.compute import Array

PERCENTILES = {"min": 0, "p2": 2, "p25": 25, "p50": 50, "p75": 75, "p98": 98, "max": 100}


def margin(values: Array) -> float:
    """Half the width of Student's 95% interval around the mean. One value leaves the whole range open."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return 1.0
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)


def spread(values: Array) -> dict[str, float]:
    """The mean with its interval from `low` to `high`, the standard deviation and the `PERCENTILES`."""
    mean, half = float(values.mean()), margin(values)
    deviation = float(values.std(ddof=1)) if len(values) > 1 else 0.0
    percentiles = dict(zip(PERCENTILES, np.percentile(values, list(PERCENTILES.values())).tolist(), strict=True))
    return {"mean": mean, "low": max(0.0, mean - half), "high": min(1.0, mean + half), "std": deviation, **percentiles}


def difference(ours: Array, theirs: Array) -> dict[str, float]:
    """The mean `gain` over the same customers, its interval, and the `p` of Wilcoxon's two-sided signed-rank test."""
    from scipy.stats import wilcoxon

    gains = (ours - theirs).round(12)  # or rounding errors would break ties
    gain, half = float(gains.mean()), margin(gains)
    p = float(wilcoxon(gains[gains != 0]).pvalue) if gains.any() else 1.0
    return {"gain": gain, "low": max(-1.0, gain - half), "high": min(1.0, gain + half), "p": p}
