"""Every command, declared once. The parser, the config file, the library and the reference follow.

Classes are named by their dotted path, so that this table imports neither numpy nor pyarrow.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from ranklens.options.delivery import Delivery
from ranklens.options.spec import Spec


class Command(NamedTuple):
    help: str  # its first line is the summary
    example: str
    module: str  # in `ranklens.commands`; its `run` does the work
    result: str = "ranklens.results.estimates.Result"  # what the library returns
    library_function: str = "run"  # what the library calls in that module
    options: str = "ranklens.options.Options"  # of these, it takes those whose `commands` name it
    reads_log: bool = True  # otherwise its one argument is the file that it writes

    @property
    def declared(self) -> Any:
        """The class of its options."""
        return resolve_name(self.options)


COMMANDS = {
    "estimate": Command(
        "Each ranker's value, and its difference from the logged order.",
        "ranklens estimate clicks.parquet --score new",
        module="estimate",
    ),
    "compare": Command(
        "The gate: is a candidate better, no worse, or worse?\n\nIts exit code is 0 on a pass, 1 "
        "if a candidate is worse, 3 if the log cannot tell, and 2 on any error.",
        "ranklens compare clicks.parquet --score new --margin 1%",
        module="estimate",
    ),
    "diagnose": Command(
        "Can this log be trusted? Its weights, positions and faults.",
        "ranklens diagnose clicks.parquet --score new --movers 5",
        module="estimate",
    ),
    "propensity": Command(
        "Measure position bias: how often each position is looked at.",
        "ranklens propensity ab_test.parquet --arm arm --output propensities.csv",
        module="propensity",
        result="ranklens.results.propensities.PropensityResult",
    ),
    "backtest": Command(
        "Would the control's log have predicted this A/B test?\n\nIts exit code is 0 if every "
        "arm agrees with its prediction, 1 if one does not, 3 if the log cannot tell, and 2 on "
        "any error.",
        "ranklens backtest ab_test.parquet --arm arm --propensities propensities.csv",
        module="backtest",
        result="ranklens.results.backtests.BacktestResult",
    ),
    "judgments": Command(
        "Relevance labels from clicks: a grade for each query and document.",
        "ranklens judgments clicks.parquet --output judgments.csv",
        module="judgments",
        result="pyarrow.Table",
        library_function="table",
    ),
    "simulate": Command(
        "Write a log whose true values are known, and give those values.",
        "ranklens simulate clicks.parquet --impressions 50000",
        module="simulate",
        result="ranklens.results.simulation.SimulationResult",
        options="ranklens.simulation.scenario.Scenario",
        reads_log=False,
    ),
}


def specs_of(command: str) -> dict[str, Spec]:
    """The options that the command line offers for a command."""
    return {**COMMANDS[command].declared.specs(command), **Delivery.specs(command)}
