"""Tell from logged clicks whether a new ranker is better, corrected for position bias."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranklens.errors import RanklensError

if TYPE_CHECKING:
    from ranklens.api import compare, diagnose, estimate, propensity
    from ranklens.results.estimates import Comparison, Estimate, Result
    from ranklens.results.propensities import PropensityResult

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Estimate",
    "PropensityResult",
    "RanklensError",
    "Result",
    "compare",
    "diagnose",
    "estimate",
    "propensity",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ranklens --help` does not wait for numpy and pyarrow.
    if name not in __all__:
        raise AttributeError(f"module 'ranklens' has no attribute {name!r}")
    module = "results.estimates" if name[0].isupper() else "api"
    module = "results.propensities" if name == "PropensityResult" else module
    return getattr(import_module(f"ranklens.{module}"), name)
