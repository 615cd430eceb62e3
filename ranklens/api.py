"""The commands as functions. Keyword arguments are the options, with `_` for `-`."""

from typing import Any

from ranklens.commands import estimate as estimating
from ranklens.commands import propensity as measuring
from ranklens.commands.session import Request
from ranklens.options import Options
from ranklens.results.estimates import Result
from ranklens.results.propensities import PropensityResult


def _request(command: str, log: Any, options: dict[str, Any]) -> Request:
    return Request(
        list(log) if isinstance(log, list | tuple) else [log], Options.of(options, command)
    )


def estimate(log: Any, **options: Any) -> Result:
    """Each ranker's value, and its difference from the logged order.

    `log` is a path, a saved summary, a pyarrow, pandas or Polars table, or a list of them. An
    option that repeats takes one value or a list; `column`, `score` and `run` also take a dict.

    """
    return estimating.run("estimate", _request("estimate", log, options))


def compare(log: Any, **options: Any) -> Result:
    """As `estimate`, with a verdict on each candidate, and `verdict` and `exit_code` for all."""
    return estimating.run("compare", _request("compare", log, options))


def diagnose(log: Any, **options: Any) -> Result:
    """As `estimate`, with `weights`, `positions`, `clip_ladder`, `movers` and `findings`."""
    return estimating.run("diagnose", _request("diagnose", log, options))


def propensity(log: Any, **options: Any) -> PropensityResult:
    """The chance that each position is looked at, measured from the log."""
    return measuring.run(_request("propensity", log, options))
