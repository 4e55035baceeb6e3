"""Comparisons that stay valid however often they are looked at.

The intervals are asymptotic confidence sequences (Waudby-Smith et al., 2024) with Robbins's normal-mixture boundary.
"""

from math import lgamma, log, sqrt
from typing import NamedTuple

import numpy as np

from endcap.compute import Array

ALPHA = 0.05
LEAST_CUSTOMERS = 100
"""In each group. With fewer, or with hardly any who did something, a mean is too far from normal."""
_LEAST_ACTIVE = 20
_TIGHTEST_AT = 2_000
_SKEW_ALPHA = 0.001
_SKEW_PRIOR = 1_000
_UNCAPPED = 0.99


class Gains(NamedTuple):
    """Each has a row for each metric and a column for each group. Group 0 is the control."""

    means: Array
    margins: Array
    """Half the width of the interval around the difference from the control, or infinity while it is too early."""

    @property
    def gains(self) -> Array:
        return np.asarray(self.means - self.means[:, :1])


def compare(values: Array, groups: Array, count: int, visits: int) -> Gains:
    """`values` has a row for each metric and a column for each customer, whose group is one of `count`.

    With probability 1 - ALPHA no interval ever misses, over all metrics and groups. The clock is `visits` and not
    customers, because the same customers bring new evidence when they return.
    """
    members = (groups[:, None] == np.arange(count)).astype(np.float64)
    sizes = members.sum(axis=0)
    sums, squares, active = (part @ members for part in (values, values**2, values != 0))
    means = sums / sizes.clip(min=1)
    scatter = (squares - sums * means).clip(min=0)
    # A small group that has missed a rare event by luck looks steadier than it is, so it borrows the pair's variance.
    own = scatter / (sizes - 1).clip(min=1)
    pooled = (scatter + scatter[:, :1]) / (sizes + sizes[0] - 2).clip(min=1)
    variance = np.maximum(own, pooled) / sizes.clip(min=1) + np.maximum(own[:, :1], pooled) / max(sizes[0], 1)
    enough = (np.minimum(sizes, sizes[0]) >= LEAST_CUSTOMERS) & (active + active[:, :1] >= _LEAST_ACTIVE)
    width = boundary(max(visits, 1), ALPHA / (len(values) * (count - 1)))
    return Gains(means, np.where(enough, width * np.sqrt(variance), np.inf))


def boundary(clock: int, alpha: float) -> float:
    """In standard errors: √((1 + 1/t) · log((1 + t)/α²)), where t is the clock scaled by the mixture's variance."""
    t = clock * (-2 * log(alpha) + log(1 - 2 * log(alpha))) / _TIGHTEST_AT
    return sqrt((1 + 1 / t) * log((1 + t) / alpha**2))


def capped(amounts: Array) -> Array:
    """Cut to the 99th percentile of those above zero. It is blind to the groups, so it favours none."""
    spent = amounts[amounts > 0]
    if not len(spent):
        return amounts
    place = int(_UNCAPPED * (len(spent) - 1))
    return np.asarray(np.minimum(amounts, np.partition(spent, place)[place]))


def skewed(sizes: list[int], shares: list[float]) -> bool:
    """Whether the groups' sizes contradict their shares, by the Dirichlet-multinomial test (Lindon and Malek, 2022)."""
    evidence = lgamma(_SKEW_PRIOR) - lgamma(_SKEW_PRIOR + sum(sizes))
    for size, share in zip(sizes, shares, strict=True):
        evidence += lgamma(_SKEW_PRIOR * share + size) - lgamma(_SKEW_PRIOR * share) - size * log(share)
    return evidence > -log(_SKEW_ALPHA)
