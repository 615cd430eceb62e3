"""The few quantiles and tails that the intervals need."""

import math
from functools import lru_cache
from statistics import NormalDist

_NORMAL = NormalDist()


@lru_cache(maxsize=4096)
def critical_value(alpha: float, degrees: int | None = None) -> float:
    """The t with P(|T| > t) = alpha. Without degrees of freedom, T is normal."""
    z = -_NORMAL.inv_cdf(alpha / 2)
    if degrees is None:
        return z
    if degrees > 200:  # the Cornish-Fisher expansion, good to six digits here
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        )
        return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_within(angle, degrees) < 1 - alpha else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _t_within(angle: float, degrees: int) -> float:
    """P(|T| < √degrees · tan(angle)), which is a finite series for whole degrees."""
    odd = degrees % 2
    term, series = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series


def sequential_critical_value(alpha: float, count: float, horizon: int) -> float:
    """The half-width of an asymptotic confidence sequence, in standard errors."""
    tightest = -2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))
    spent = tightest * count / horizon
    return math.sqrt(2 * (1 + 1 / spent) * math.log(math.sqrt(spent + 1) / alpha))


def chi_square_tail(statistic: float, degrees: int) -> float:
    """P(χ² > statistic), which is a finite series for whole degrees."""
    half = statistic / 2
    if half <= 0:
        return 1.0
    odd = degrees % 2
    powers = (step + odd / 2 for step in range(degrees // 2))
    series = sum(math.exp(p * math.log(half) - half - math.lgamma(p + 1)) for p in powers)
    return min(1.0, series + (math.erfc(math.sqrt(half)) if odd else 0))
