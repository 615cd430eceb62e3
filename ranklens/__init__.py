"""Tell from logged clicks whether a new ranker is better, corrected for position bias.

    ranklens.simulate("clicks.parquet", loggers=2)
    ranklens.compare("clicks.parquet", score="new", margin="1%").verdict

Each function does what the command of that name does, and raises `RanklensError` on bad input.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranklens.errors import RanklensError

if TYPE_CHECKING:
    from ranklens.api import backtest, compare, diagnose, estimate, judgments, propensity, simulate
    from ranklens.results.backtests import BacktestResult
    from ranklens.results.estimates import Comparison, Estimate, Result
    from ranklens.results.propensities import PropensityResult
    from ranklens.results.simulation import SimulationResult

__version__ = "0.2.0"
__all__ = [
    "BacktestResult", "Comparison", "Estimate", "PropensityResult", "RanklensError", "Result",
    "SimulationResult",
    "backtest", "compare", "diagnose", "estimate", "judgments", "propensity", "simulate",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ranklens --help` does not wait for numpy and pyarrow.
    if name not in __all__:
        raise AttributeError(f"module 'ranklens' has no attribute {name!r}")
    module = "results.estimates" if name in ("Comparison", "Estimate") else "api"
    return getattr(import_module(f"ranklens.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
