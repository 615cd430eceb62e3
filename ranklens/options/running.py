"""The options that say where the work is done and saved."""

from dataclasses import dataclass

from ranklens.options.spec import ALL, ESTIMATING, OUTPUT, RUNNING, Declared, option


# fmt: off
@dataclass(frozen=True)
class Overwriting(Declared):
    force: bool = option(
        bool, "", "Replace an output file even if it is of another kind.",
        OUTPUT, commands=(*ALL, "simulate"))


@dataclass(frozen=True)
class RunningOptions(Overwriting):
    save: str | None = option(
        str, "FILE", "Write a summary, which these commands take in place of the log.",
        OUTPUT, commands=ESTIMATING)
    jobs: int | None = option(
        int, "N", "Cores to use. Default: all, within a container's limits.",
        RUNNING, between=(1, 1024))
    scheduler: str | None = option(str, "ADDRESS", "Do the work on this Dask cluster.", RUNNING)
    temp_dir: str | None = option(
        str, "FOLDER", "Where temporary files go. A cluster's workers must all reach it.", RUNNING)
# fmt: on
