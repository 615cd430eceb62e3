"""Running many simulated logs, and printing what they show."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from ranklens.simulation.scenario import Scenario
from ranklens.simulation.simulator import Simulator


def simulator(**options):
    return Simulator.of(Scenario.of(options))


def log_of(source, seed):
    return replace(source, scenario=replace(source.scenario, seed=seed)).table()


def over_seeds(trial, count):
    """The trial's answers as rows of an array. A quick slice stays in this process."""
    if count < 500:
        return np.array([trial(seed) for seed in range(count)], float)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return np.array(list(pool.map(trial, range(count), chunksize=50)), float)


def print_table(headers, rows):
    print("| " + " | ".join(headers) + " |\n|---" + "|--:" * (len(headers) - 1) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()
