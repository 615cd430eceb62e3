"""`simulate`: write a log and its runs, and tell the truth about them."""

import os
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


def run(out: str, scenario: Scenario, progress: Progress | None = None) -> SimulationResult:
    suffix, simulator = suffix_of(out), Simulator.of(scenario)
    metrics = list(map(Metric.parse, scenario.metric)) or [Metric("dcg", 10), Metric("dcg", 5)]
    truth = truth_of(simulator, metrics)
    runs = {name: f"{out.removesuffix(suffix)}.{name}{suffix}" for name in simulator.runs}
    log = Location.of(out)
    log.check_writable("OUT")
    if any(os.sep in name for name in runs):
        raise RanklensError(
            "--run: a name becomes part of a file's name, so it cannot hold a slash."
        )
    with ExitStack() as files:  # every file appears, or none
        stream = files.enter_context(log.replacing())
        rows, rewarded = write_tables(_reported(simulator, progress), suffix, stream)
        for name, path in runs.items():
            stream = files.enter_context(Location.of(path).replacing())
            write_tables(iter([simulator.runs[name].as_run()]), suffix, stream)
    return SimulationResult(
        answer=f"Wrote {scenario.impressions:,} simulated impressions to {log.name}.",
        log=LogSize(1, rows, scenario.impressions, rewarded),
        truth=truth,
        files=[Location.of(path).name for path in (out, *runs.values())],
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
    elif scenario.device:
        words += ["-c", "propensity=propensity"]
    else:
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
