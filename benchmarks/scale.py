"""Start-up, many summaries, a billion rows and a cluster, on logs from `ranklens simulate`."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.run import compile_package, peak_megabytes, timed

RANKLENS = [sys.executable, "-m", "ranklens"]
ESTIMATE = [*RANKLENS, "estimate", "--score", "new", "--eta", "1"]


def median(command, folder, repeat=3):
    return statistics.median(timed(command, folder)[0] for _ in range(repeat))


def simulate(folder, name, impressions, seed=0, *more):
    subprocess.run(
        [
            *RANKLENS,
            "simulate",
            name,
            "--impressions",
            str(impressions),
            "--seed",
            str(seed),
            *more,
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )


def start_up(folder):
    simulate(folder, "small.parquet", 10_000)
    yield "`ranklens --help`", f"{median([*RANKLENS, '--help'], folder, 9):.2f} s"
    yield "`estimate` on 100,000 rows", f"{median([*ESTIMATE, 'small.parquet'], folder, 9):.2f} s"


def summaries(folder):
    (folder / "days").mkdir()
    for day in range(90):
        simulate(folder, "day.parquet", 20_000, day, "--users", "50000")
        timed([*ESTIMATE, "day.parquet", "--save", f"days/{day}.json"], folder)
    yield (
        "`compare` on 90 summaries with users",
        f"{median([*RANKLENS, 'compare', 'days'], folder):.2f} s",
    )


def rows(folder):
    (folder / "log").mkdir()
    for files in range(1, 101):
        simulate(folder, f"log/{files}.parquet", 1_000_000, files)
        if files in (1, 10, 100):
            megabytes = peak_megabytes([*ESTIMATE, "log"], folder)
            yield (
                f"`estimate` on {files * 10:,} million rows",
                f"{median([*ESTIMATE, 'log'], folder):.2f} s, {megabytes:.0f} MB",
            )
        if files == 100:
            yield from cluster(folder)


def cluster(folder):
    from distributed import LocalCluster

    for count in (1, 2):
        with LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as dask:
            command = [*ESTIMATE, "log", "--scheduler", dask.scheduler_address]
            yield f"the same on Dask, {count} × one thread", f"{median(command, folder, 1):.2f} s"


if __name__ == "__main__":
    compile_package()
    print("| job | measured |\n|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in (start_up, summaries, rows):
            for job, measured in (
                part(Path(scratch)) if part.__name__ in (sys.argv[1:] or [part.__name__]) else ()
            ):
                print(f"| {job} | {measured} |", flush=True)
