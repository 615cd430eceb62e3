"""Time whole processes in turns, and print a Markdown table. Linux only, for the memory."""

import argparse
import compileall
import hashlib
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.writing import write

HERE = Path(__file__).parent


def compile_package():
    """As pip does for an installed one. Where Python may not cache it, each run would compile."""
    compileall.compile_dir(HERE.parent / "ranklens", quiet=1)


def timed(command, folder):
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode not in (0, 1, 3) or b"Traceback" in done.stderr:
        sys.exit(f"{' '.join(command)} failed in {folder}:\n{done.stderr.decode()}")
    return seconds, done.stdout


def _tree_kilobytes(pid):
    """Proportional set size, which counts a page that forks share once."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(map(_tree_kilobytes, children))
    return 0


def peak_megabytes(command, folder):
    """Sampled in a run of its own, which also warms the page cache."""
    peak = 0
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, _tree_kilobytes(process.pid))
            time.sleep(0.02)
    return peak / 1024


def commands(case, rows):
    if case.command == "simulate":
        case = replace(case, options=f"--impressions {rows // 10}")
    found = {
        "ranklens": [sys.executable, "-m", "ranklens", *case.words(), "--format", "json"],
        "library": [sys.executable, "-c", case.library_call()],
    }
    if case.command != "simulate":
        found["decode"] = [sys.executable, str(HERE / "decode.py"), *case.columns()]
    job = [case.shape.given_as, "fit" if case.command == "compare" else case.shape.layout]
    for engine in ("duckdb", "polars") if case.peers else ():
        found[engine] = [sys.executable, str(HERE / "peers.py"), engine, *job]
    return found


def check_agreement(case, outputs):
    for peer in outputs.keys() & {"duckdb", "polars"}:
        for name, value in json.loads(outputs[peer]).items():
            ours = next(
                e["value"]
                for e in json.loads(outputs["ranklens"])["estimates"]
                if e["ranker"] == name
            )
            if not math.isclose(ours, value, rel_tol=1e-2 if case.command == "compare" else 1e-4):
                sys.exit(f"{case.name}: ranklens gives {ours} for {name}, and {peer} {value}")


def line(case, rows, folder, repeat):
    tools = commands(case, rows)
    megabytes = peak_megabytes(tools["ranklens"], folder)
    rounds = [
        {tool: timed(command, folder) for tool, command in tools.items()} for _ in range(repeat)
    ]
    check_agreement(case, {tool: output for tool, (_, output) in rounds[0].items()})
    seconds = {tool: statistics.median(r[tool][0] for r in rounds) for tool in tools}
    ours, decode = seconds.pop("ranklens"), seconds.pop("decode", None)
    cells = [case.name, f"{rows:,}", f"{ours:.2f}", f"{megabytes:.0f}"]
    cells.append(f"{seconds.pop('library'):.2f}")
    cells += [f"{decode:.2f}", f"{ours / decode:.1f}"] if decode else ["", ""]
    cells += [f"{seconds[peer]:.2f}" if peer in seconds else "" for peer in ("duckdb", "polars")]
    return (
        "| " + " | ".join([*cells, f"{min(seconds.values()) / ours:.2f}" if seconds else ""]) + " |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases to run (default: all)")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 10_000_000, 100_000_000])
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the logs in this folder for the next run")
    args = parser.parse_args()
    compile_package()
    cases = [case for case in CASES if not args.names or case.name in args.names]
    print("| case | rows | ranklens s | MB | library s | decode s | ratio ", end="")
    print("| DuckDB s | Polars s | speed-up |")
    print("|---" + "|--:" * 9 + "|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for asked in args.rows:
            for shape in dict.fromkeys(case.shape for case in cases):
                rows = min(asked, shape.most_rows)
                folder = (
                    args.keep or Path(scratch)
                ) / f"{hashlib.sha256(repr(shape).encode()).hexdigest()[:8]}-{rows}"
                if not (folder / "written").exists():
                    write(shape, rows, folder)
                    (folder / "written").touch()
                for case in (case for case in cases if case.shape == shape):
                    # Ten thousand rows hold too few repeated documents to fit a curve.
                    if rows >= 1_000_000 or not case.needs_fit:
                        print(line(case, rows, folder, args.repeat), flush=True)
                if not args.keep:
                    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
