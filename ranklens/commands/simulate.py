"""`simulate`: write a log and its runs, and tell the truth about them."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa

from ranklens.engine.workers import Progress
from ranklens.errors import RanklensError
from ranklens.metrics import Metric
from ranklens.results.base import LogSize
from ranklens.results.simulation import SimulationResult
from ranklens.simulation.scenario import Scenario
from ranklens.simulation.simulator import Simulator
from ranklens.simulation.truth import truth_of
from ranklens.simulation.writing import suffix_of, write_tables
from ranklens.storage.locations import Location
from ranklens.storage.outputs import checked_output
from ranklens.storage.simulated import SIMULATED


def run(out: str, scenario: Scenario, progress: Progress | None = None) -> SimulationResult:
    suffix, simulator = suffix_of(out), Simulator.of(scenario)
    metrics = list(map(Metric.parse, scenario.metric)) or [Metric("dcg", 10), Metric("dcg", 5)]
    truth = truth_of(simulator, metrics)
    runs = {name: f"{out.removesuffix(suffix)}.{name}{suffix}" for name in simulator.runs}
    if any("/" in name or "\\" in name for name in runs):
        raise RanklensError(
            "--run: a name becomes part of a file's name, so it cannot hold a slash."
        )
    log, *run_files = (
        checked_output("", path, SIMULATED, scenario.force) for path in (out, *runs.values())
    )
    with ExitStack() as files:  # every file appears, or none
        stream = files.enter_context(log.replacing())
        rows, rewarded = write_tables(_reported(simulator, progress), suffix, stream)
        for policy, file in zip(simulator.runs.values(), run_files, strict=True):
            write_tables(iter([policy.as_run()]), suffix, files.enter_context(file.replacing()))
    return SimulationResult(
        answer=f"Wrote {scenario.impressions:,} simulated impressions to {log.name}.",
        log=LogSize(1, rows, scenario.impressions, rewarded),
        truth=truth,
        files=[file.name for file in (log, *run_files)],
        next_command=_next_command(simulator, log.name, runs),
    )


def _next_command(simulator: Simulator, log: str, runs: dict[str, str]) -> str:
    scenario, words = simulator.scenario, ["ranklens", "estimate", log]
    for name in simulator.scores:
        words += ["--score", name]
    for name, path in runs.items():
        words += ["--run", f"{name}={Location.of(path).name}"]
    if scenario.continuation is not None:
        words += ["--click-model", "cascade", "--propensities", f"{scenario.continuation:g}"]
    elif scenario.device and not scenario.trust:
        words += ["-c", "propensity=propensity"]
    elif scenario.loggers > 1 or 0 < scenario.shuffled < 1:
        words += ["--arm", "arm"]
    elif not (scenario.swaps or scenario.shuffled):  # nothing moves, so nothing can be measured
        words += ["--eta", f"{scenario.eta:g}"]
    for metric in scenario.metric:
        if not (scenario.device and metric.lower().startswith("clicks")):
            words += ["--metric", metric]
    return shlex.join(words)


def _reported(simulator: Simulator, progress: Progress | None) -> Iterator[pa.Table]:
    rows, total = 0, simulator.scenario.impressions * simulator.scenario.docs
    for block in simulator.blocks():
        yield block
        rows += len(block)
        if progress:
            progress("Writing", rows / total)
