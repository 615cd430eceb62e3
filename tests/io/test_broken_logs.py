"""What a log or a run shows to be wrong with itself stops the command or holds the pass."""

import pytest

import ranklens
from ranklens import RanklensError
from ranklens.diagnostics.notices import CHECKS, Severity
from tests.support.logs import assert_same_numbers, changed, codes, save, table, tidy_log, without

LOG = tidy_log(length=6)
RUN = [
    {"query_id": query, "doc_id": query * 1000 + doc, "score": -doc / 2, "rank": doc + 1}
    for query in range(6)
    for doc in range(8)
]
PAGES = changed(
    LOG, page=lambda r: (r["position"] + 2) // 3, position=lambda r: (r["position"] - 1) % 3 + 1
)


def estimate(log, **options):
    return ranklens.estimate(table(log), eta=1, **options)


def holds(result):
    return {code for code in codes(result) if CHECKS[code].severity is Severity.HOLD}


def from_zero(column, log, share):
    """Only that share of the impressions count the column from 0."""
    return changed(log, **{column: lambda r: r[column] - (r["impression_id"] < 120 * share)})


BROKEN = {
    "an id per row": (
        "one_row_impressions",
        changed(LOG, impression_id=lambda row: row["impression_id"] * 10 + row["position"]),
        {},
    ),
    "no top": ("no_top_position", changed(LOG, position=lambda row: row["position"] + 1), {}),
    "two tops": ("no_top_position", from_zero("position", LOG, 0.8), {"zero_based": "position"}),
    "two first pages": (
        "no_top_position",
        from_zero("page", PAGES, 0.3),
        {"zero_based": "page", "page_size": 3, "allow_gaps": True},
    ),
    "a page size too large": ("position_hole", PAGES, {"page_size": 10, "allow_gaps": True}),
    "click totals": (
        "counts_as_rewards",
        changed(LOG, clicks=lambda row: row["click"] * row["doc_id"]),
        {"column": "reward=clicks"},
    ),
    "a rate": (
        "counts_as_rewards",
        changed(LOG, rate=lambda row: row["click"] / 8, impressions=lambda row: 80),
        {"column": "reward=rate"},
    ),
    "no rewards": ("no_rewards", changed(LOG, click=lambda row: 0), {}),
    "a cap on rewards": ("many_over_max_rewards", LOG, {"max_rewards": 1}),
    "two rankers in a run": (
        "run_pairs_twice",
        LOG,
        {"run": table(without(RUN + changed(RUN, score=lambda r: r["rank"]), "rank"))},
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_hold_comes_from_the_log_and_from_its_summary(case):
    code, log, options = BROKEN[case]
    assert code in holds(estimate(log, save="day.json", **options))
    assert code in holds(ranklens.estimate("day.json"))


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (from_zero("position", LOG, 1), {"zero_based": "position"}),
        (from_zero("page", PAGES, 1), {"zero_based": "page", "page_size": 3}),
        (changed(LOG, position=lambda row: row["position"] + 1), {"allow_gaps": True}),
        (changed(LOG, position=lambda row: row["position"] + (row["position"] > 3)), {}),
        (
            changed(LOG, paid=lambda r: r["click"] * 9, views=lambda r: 50),
            {"column": "reward=paid"},
        ),
        (changed(LOG, impressions=lambda row: 80), {}),
        (LOG, {"run": table(RUN + RUN)}),
    ],
)
def test_healthy_logs_hold_nothing(log, options):
    assert not holds(estimate(log, **options))


def test_one_row_is_enough_for_a_randomised_policy():
    rows = changed(LOG[::6], chance=lambda row: 0.5)
    result = ranklens.estimate(
        table(rows), probability="chance", column="logging_probability=chance"
    )
    assert not holds(result)


def test_totals_beside_a_count_are_refused_by_every_command():
    log = table(changed(LOG, click=lambda row: row["click"] * 30, views=lambda row: 100))
    for command in (ranklens.estimate, ranklens.propensity):
        with pytest.raises(RanklensError, match="totals: 'click' out of 'views'"):
            command(log)
    assert not holds(ranklens.estimate(log, column="count=", eta=1))


def test_no_hint_takes_a_count_for_the_id():
    with pytest.raises(RanklensError, match="impression=NAME"):
        estimate(changed(without(LOG, "impression_id"), impressions=lambda row: 80))


@pytest.mark.parametrize(
    ("log", "column", "options"),
    [(LOG, "position", {}), (LOG, "order", {"rank": "order"}), (PAGES, "page", {"page_size": 3})],
)
def test_zero_based_on_a_column_that_starts_at_1(log, column, options):
    with pytest.raises(RanklensError, match=f"'{column}' never puts a row at 0"):
        estimate(log, zero_based=column, **options)


def test_two_columns_could_be_the_user():
    log = changed(LOG, viewer=lambda row: {"user_id": 1}, seller=lambda row: {"user_id": 2})
    with pytest.raises(RanklensError, match=r"could be the user: viewer.user_id, seller.user_id"):
        estimate(log)
    assert estimate(log, cluster="impression").log.impressions == 120


def test_a_role_given_twice():
    with pytest.raises(RanklensError, match="reward is given twice, as 'new' and as 'click'"):
        estimate(LOG, column=["reward=new", "Reward=click"])
    assert estimate(LOG, column=["reward=click", "reward=click"]).log.impressions == 120


def by_impression(run):
    queries = {row["impression_id"]: row["query_id"] for row in LOG}
    return [
        r | {"impression_id": i}
        for i, query in queries.items()
        for r in run
        if r["query_id"] == query
    ]


@pytest.mark.parametrize("keyed", [list, by_impression])
def test_a_run_with_scores_and_ranks(keyed):
    def with_run(run, **options):
        return estimate(LOG, run=table(keyed(run)), **options)

    right = with_run(without(RUN, "rank"))
    assert_same_numbers(with_run(changed(RUN, score=lambda r: -(r["rank"] // 3))[::-1]), right)
    distances = changed(RUN, score=lambda row: -row["score"])
    with pytest.raises(RanklensError, match="scores that run against its ranks"):
        with_run(distances)
    assert_same_numbers(with_run(distances, column="run.score="), right)
    stale = changed(RUN, rank=lambda row: 9 - row["rank"])
    assert_same_numbers(with_run(stale, column="run.rank="), right)


@pytest.mark.parametrize("keyed", [list, by_impression])
def test_a_padded_run(keyed):
    run = without(RUN, "rank")
    padded = table(keyed(run + changed(run[::4], doc_id=lambda row: -1, score=lambda row: 0.5)))
    with pytest.raises(RanklensError, match="repeat the id '-1', which looks like padding"):
        estimate(LOG, run=padded)
    right = estimate(LOG, run=table(keyed(run)))
    assert_same_numbers(estimate(LOG, run=padded, padding="-1"), right)


def test_notices_that_hold_nothing(tmp_path):
    log = tidy_log(impressions=600)
    path = save(
        without([*log[:-1], log[-1] | {"position": 0}], "new", "order"), tmp_path / "log.csv"
    )
    path.write_text(path.read_text().rstrip())
    result = ranklens.estimate(path, skip_bad=True, depth=4, eta=1)
    assert codes(result) == {"bad_rows", "no_final_line_break", "filtered"}
    assert not holds(result)
