"""One model against another, in plain words."""

from dataclasses import dataclass
from typing import Self

from endcap.compute import Array
from endcap.evaluation import statistics

_CLEAR = 1.5  # margins, or about three standard errors


@dataclass(frozen=True)
class Finding:
    claim: str
    evidence: str

    @classmethod
    def of(cls, name: str, rival: str, ours: Array, theirs: Array, metric: str) -> Self:
        """From each one's values for the same customers."""
        gain, margin = (ours - theirs).mean(), statistics.margin(ours - theirs)
        sure = "clearly" if abs(gain) > _CLEAR * margin else "probably"
        relation = f"{sure} {'beats' if gain > 0 else 'loses to'}" if abs(gain) > margin else "is within chance of"
        times = f", or {ours.mean() / theirs.mean():.2f} times as much" if theirs.any() else ""
        return cls(
            f"{name} {relation} {rival}",
            f"{metric} is {ours.mean():.4f} against {theirs.mean():.4f}{times}. Over {len(ours):,} customers, "
            f"the 95% interval of the difference is {gain - margin:+.4f} to {gain + margin:+.4f}.",
        )

    def __str__(self) -> str:
        return f"{self.claim}: {self.evidence}"
