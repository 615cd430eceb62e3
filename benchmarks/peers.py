"""Hand-tuned queries for the ips value of dcg@5 at η = 1: `peers.py ENGINE KIND JOB`.

Like ranklens they place only clicked rows, and give each difference's spread and each run's shown
discount. Unlike it they assume no ties, gaps, repeats or bad values. The job `events` joins the
clicks in. `fit` first measures the curve from documents that moved, and uses that one alone.
"""

import json
import sys
from pathlib import Path

NAMES = ("c0", "c1")
DISCOUNTS = "[" + ", ".join(f"1 / log2({place + 1})" for place in range(1, 6)) + "]"


def each(template):
    return ", ".join(template.format(name) for name in NAMES)


def fitted_weights(pairs, positions, showings, clicks):
    """1 / p by position, by alternating between attractiveness and propensity."""
    import numpy as np

    pair = np.unique(pairs, return_inverse=True)[1]
    shown = np.zeros((pair.max() + 1, positions.max()), np.float32)
    shown[pair, positions - 1] = showings
    by_pair, by_position = np.bincount(pair, clicks), np.bincount(positions - 1, clicks)
    propensities = 1 / np.arange(1, positions.max() + 1, dtype=np.float32)
    for _ in range(20):
        attractiveness = (by_pair / (shown @ propensities)).astype(np.float32)
        propensities = (by_position / (attractiveness @ shown)).astype(np.float32)
    return (propensities[0] / propensities).tolist()


def duckdb_sums(kind, job, path):
    from duckdb import sql

    source = f"select impression_id, position, click, c0, c1 from '{path}'"
    sql(
        f"create table t as {source}"
        if path.suffix == ".csv"
        else f"create view t as from '{path}'"
    )
    sql(f"create macro discount(place) as coalesce({DISCOUNTS}[place], 0)")
    extra, weight, hits = "", "position", "from t where click > 0"
    if job == "events":
        hits = "from t semi join 'events.parquet' using (impression_id, doc_id)"
    if job == "fit":
        moved = """select hash(query_id, doc_id) pair, position, count(*), sum(click)::int clicks
                   from t group by 1, 2 qualify count(*) over (partition by pair) > 1"""
        weight = f"({fitted_weights(*sql(moved).fetchnumpy().values())}::double[])[position]"
    if kind == "run":
        sql(f"""create table lists as select query_id, doc_id, {each("discount({0}.rank) as {0}")}
                from 'c0.parquet' c0 full join 'c1.parquet' c1 using (query_id, doc_id)""")
        clicks = "from t left join lists using (query_id, doc_id) where click > 0"
        extra = (
            f", (select {each('sum({0}) as shown_{0}')} from t join lists using (query_id, doc_id))"
        )
    elif kind == "rank":
        clicks = (
            f"select impression_id, position, {each('discount({0}) as {0}')} from t where click > 0"
        )
    else:
        ahead = each("discount(1 + sum((t.{0} > hit.{0})::int)::int) as {0}")
        clicks = f"""select impression_id, hit.position, {ahead}
                     from t join ({hits}) hit using (impression_id) group by all"""
    terms = f"""select sum(weight * discount(position)) as base,
                       {each("sum(weight * {0}) as {0}")}
                from (select *, {weight} as weight from ({clicks})) group by impression_id"""
    totals = f"select {each('sum({0}) as {0}, sum(({0} - base) ^ 2) as spread_{0}')} from ({terms})"
    found = sql(f"from (select count(*) as n from t where position = 1), ({totals}) {extra}")
    return dict(zip(found.columns, found.fetchall()[0], strict=True))


def polars_sums(kind, job, path):
    import polars as pl

    def discount(place):
        return pl.when(place <= 5).then(1 / (place + 1).log(2)).otherwise(0)

    used, pair, position = (
        ["impression_id", "position", "click", *NAMES],
        ["query_id", "doc_id"],
        pl.col("position"),
    )
    log = pl.read_csv(path, columns=used).lazy() if path.suffix == ".csv" else pl.scan_parquet(path)
    clicks, queries = log.filter(pl.col("click") > 0), [log.select(n=(position == 1).sum())]
    weight = position
    if job == "events":
        clicks = log.join(pl.scan_parquet("events.parquet"), ["impression_id", "doc_id"], "semi")
    if job == "fit":
        cells = log.group_by(pl.struct(pair).hash().alias("pair"), "position")
        moved = cells.agg(pl.len(), pl.col("click").sum()).filter(pl.len().over("pair") > 1)
        weights = fitted_weights(*(own.to_numpy() for own in moved.collect(engine="streaming")))
        weight = pl.lit(pl.Series(weights)).gather(position - 1)
    if kind == "run":
        first, second = (
            pl.scan_parquet(f"{n}.parquet").select(*pair, **{n: discount(pl.col("rank"))})
            for n in NAMES
        )
        lists = first.join(second, pair, "full", coalesce=True).collect().lazy()
        clicks = clicks.join(lists, pair, "left")
        queries.append(log.join(lists, pair).select(pl.col(NAMES).sum().name.prefix("shown_")))
    else:
        if kind == "score":
            pairs = log.select("impression_id", *NAMES).join(clicks, "impression_id")
            places = {n: (pl.col(n) > pl.col(f"{n}_right")).sum() + 1 for n in NAMES}
            clicks = pairs.group_by("impression_id", "position").agg(**places)
        clicks = clicks.with_columns(**{n: discount(pl.col(n)) for n in NAMES})
    weighted = clicks.select(
        "impression_id", pl.col(NAMES) * weight, base=discount(position) * weight
    )
    spreads = ((pl.col(NAMES) - pl.col("base")) ** 2).sum().name.prefix("spread_")
    queries.append(weighted.group_by("impression_id").sum().select(pl.col(NAMES).sum(), spreads))
    return {
        k: v
        for frame in pl.collect_all(queries, engine="streaming")
        for k, v in frame.row(0, named=True).items()
    }


if __name__ == "__main__":
    engine = {"duckdb": duckdb_sums, "polars": polars_sums}[sys.argv[1]]
    sums = engine(*sys.argv[2:], next(Path("log").iterdir()))
    print(json.dumps({name: sums[name] / sums["n"] for name in NAMES if name in sums}))
