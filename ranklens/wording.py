"""How numbers and counts are written inside sentences, so that all messages agree."""

import math


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def share(value: float) -> str:
    return f"{value:.0%}" if abs(value) >= 0.095 or not value else f"{value * 100:.2g}%"


def level(confidence: float) -> str:
    return f"{confidence * 100:.6g}%" if confidence > 0.9999 else f"{confidence * 100:.4g}%"


def signed_share(value: float) -> str:
    if not value:
        return "0%"
    return f"{value:+.1%}" if abs(value) >= 0.001 else f"{value * 100:+.1g}%"


def rounded_up(value: float) -> float:
    """To two digits, so that a margin that is printed as passing does pass."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / step) * step:.2g}")
