"""What ratings add to a comparison that the log alone cannot settle."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Adjustment(NamedTuple):
    """All per impression of the log, and on the first metric."""

    shift: float  # of the difference, once incoming and outgoing documents are valued by grade
    std_error: float  # of the shift
    unrated: Mapping[str, float]  # each ranker's discount on unshown documents with no rating


Adjust = Callable[[str, str, str], Adjustment | None]
"""Of a ranker, a baseline and the name of a curve."""
