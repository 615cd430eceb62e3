"""Every option, declared once for the command line, the config file and the library."""

from dataclasses import dataclass

from ranklens.options.delivery import Delivery
from ranklens.options.fitting import FittingOptions
from ranklens.options.limits import MAX_IMPRESSION_ROWS, MAX_POSITION, MAX_SEGMENTS
from ranklens.options.method import LOGGED, PLACEBO, MethodOptions
from ranklens.options.reading import ReadingOptions
from ranklens.options.relevance import RelevanceOptions
from ranklens.options.running import RunningOptions
from ranklens.options.spec import ALL, Declared, Spec, flag, option

__all__ = [
    "ALL",
    "LOGGED",
    "MAX_IMPRESSION_ROWS",
    "MAX_POSITION",
    "MAX_SEGMENTS",
    "PLACEBO",
    "Declared",
    "Delivery",
    "Options",
    "Spec",
    "flag",
    "option",
]


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True)
class Options(RunningOptions, ReadingOptions, RelevanceOptions, FittingOptions, MethodOptions):
    """The options of the commands that read a log."""
