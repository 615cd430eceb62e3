"""What can be asked on the command line, and what was."""

from typing import Any, NamedTuple

from ranklens.options import Delivery, Options, Spec
from ranklens.simulation.scenario import Scenario

COMMANDS = {
    "estimate": (
        "Each ranker's value, and its difference from the logged order.",
        "ranklens estimate clicks.parquet --score new --eta 1",
    ),
    "compare": (
        "The gate: is a candidate better, no worse, or worse?\n\nExits 0 on a pass, 1 if a "
        "candidate is worse, 3 if the log cannot tell, and 2 on any error.",
        "ranklens compare clicks.parquet --score new --eta 1 --margin 1%",
    ),
    "diagnose": (
        "Can this log be trusted? Its weights, positions and faults.",
        "ranklens diagnose clicks.parquet --score new --eta 1 --movers 5",
    ),
    "propensity": (
        "Measure position bias: how often each position is looked at.",
        "ranklens propensity ab_test.parquet --output propensities.csv",
    ),
    "simulate": (
        "Write a log whose true values are known, and print them.",
        "ranklens simulate clicks.parquet --impressions 50000",
    ),
}
CONFIG_SPECS = {
    "config": Spec(
        str,
        "FILE",
        "Take options from this TOML file. Default: ranklens.toml, or the tool.ranklens table of "
        "pyproject.toml, in this folder.",
        "Running",
    ),
    "no_config": Spec(bool, "", "Take options from no file.", "Running"),
}


def specs_of(command: str) -> dict[str, Spec]:
    if command == "simulate":
        return Scenario.specs() | Delivery.specs(command)
    return Options.specs(command) | Delivery.specs(command) | CONFIG_SPECS


class Invocation(NamedTuple):
    command: str
    paths: Any  # the logs, or the one file that `simulate` writes
    given: dict[str, Any]  # the options that were stated
