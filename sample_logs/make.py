"""Write the same simulated traffic in every layout: `make samples`."""

import csv
import json
import sys
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ranklens.simulation.scenario import Scenario
from ranklens.simulation.simulator import Simulator


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def pick(row, *names):
    return {name: row[name] for name in names}


def column(rows, name):
    return [row[name] for row in rows]


def client_of(row):
    """Each client searches three times in a row."""
    return f"c{row['impression_id'] // 3}"


def write_logs(folder, rows):
    flat = [
        pick(row, "impression_id", "query_id", "doc_id", "position", "click", "new") for row in rows
    ]
    lists = [list(group) for _, group in groupby(rows, lambda row: row["impression_id"])]
    save(folder / "clicks.csv", flat)
    for day, group in groupby(rows, lambda row: row["timestamp"].date()):
        save(folder / "daily" / f"date={day}" / "part-0.parquet", list(group))
    save(
        folder / "lists.csv",
        [
            pick(r[0], "query_id") | {n: column(r, n) for n in ("doc_id", "click", "new")}
            for r in lists
        ],
    )
    save(
        folder / "structs.jsonl",
        [
            pick(r[0], "impression_id", "query_id")
            | {"results": [pick(row, "doc_id", "click", "new") for row in r]}
            for r in lists
        ],
    )
    save(
        folder / "clicked_ids.jsonl",
        [
            pick(r[0], "query_id")
            | {
                "shown": column(r, "doc_id"),
                "clicked_ids": [row["doc_id"] for row in r if row["click"]],
            }
            for r in lists
        ],
    )
    save(
        folder / "pages.csv",
        [
            row | {"position": (row["position"] - 1) % 5 + 1, "page": (row["position"] + 4) // 5}
            for row in flat
        ],
    )

    clicks = [
        row | {"timestamp": row["timestamp"] + timedelta(seconds=20)}
        for row in rows
        if row["click"]
    ]
    save(
        folder / "shown.parquet",
        [{name: row[name] for name in row if name != "click"} for row in rows],
    )
    save(
        folder / "events.csv",
        [pick(row, "impression_id", "doc_id", "timestamp") | {"event": "click"} for row in clicks],
    )
    save(
        folder / "ubi_queries.jsonl",
        [
            {
                "query_id": f"q{r[0]['impression_id']}",
                "client_id": client_of(r[0]),
                "user_query": str(r[0]["query_id"]),
                "query_response_hit_ids": list(map(str, column(r, "doc_id"))),
                "timestamp": r[0]["timestamp"].isoformat(),
            }
            for r in lists
        ],
    )
    save(
        folder / "ubi_events.jsonl",
        [
            {
                "action_name": "click",
                "query_id": f"q{row['impression_id']}",
                "client_id": client_of(row),
                "timestamp": row["timestamp"].isoformat(),
                "event_attributes": {"object": {"object_id": str(row["doc_id"])}},
            }
            for row in clicks
        ],
    )


def write_runs(folder, run):
    save(folder / "run.csv", run)
    lists = [list(group) for _, group in groupby(run, lambda row: row["query_id"])]
    save(
        folder / "run.jsonl",
        [pick(r[0], "query_id") | {"doc_id": column(r, "doc_id")} for r in lists],
    )
    lines = (
        f"{row['query_id']} Q0 {row['doc_id']} {row['rank']} {11 - row['rank']} new\n"
        for row in run
    )
    (folder / "run.trec").write_text("".join(lines))


def main(folder):
    simulator = Simulator.of(Scenario(impressions=600, days=3, device=("mobile", "desktop")))
    write_logs(folder, simulator.table().drop_columns("propensity").to_pylist())
    write_runs(folder, simulator.scores["new"].as_run().to_pylist())
    save(folder / "propensities.csv", [{"position": r, "propensity": 1 / r} for r in range(1, 11)])

    # A policy that puts each of ten items first with equal chance, and one that puts its favourite.
    shuffled = Simulator.of(Scenario(impressions=2000, shuffled=1))
    favourites = shuffled.scores["new"].order[:, 0]
    save(
        folder / "randomised.csv",
        [
            pick(row, "doc_id", "click")
            | {
                "logged_chance": 0.1,
                "new_chance": int(row["doc_id"] % 10 == favourites[row["query_id"]]),
            }
            for row in shuffled.table().to_pylist()
            if row["position"] == 1
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
