import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from studies.common import simulator
from tests.support.logs import assert_same_numbers, changed, codes, rough_log, save, table, tidy_log

OPTIONS = {
    "score": "new",
    "rank": "order",
    "eta": 1,
    "clip": 4,
    "by": "device",
    "metric": ["dcg@5", "rr@3"],
    "missing": "zero",
}
STORED = Path(__file__).parent / "summary_version_1.json"


def day(seed):
    rows = rough_log(seed) if seed % 2 else tidy_log(seed)
    return changed(
        rows,
        user_id=lambda row: (
            f"user {row['impression_id'] % 40}" if row["impression_id"] % 5 else None
        ),
    )


def saved(rows, name, **options):
    ranklens.estimate(table(rows), save=name, **OPTIONS | options)
    return name


def test_days_add_up_to_one_pass():
    names = [
        saved(day(1), "1.json"),
        saved(day(2), "2.json", metric=["rr@3", "dcg@5"]),
        saved(day(3), "3.json"),
    ]
    whole = table(day(1) + day(2) + day(3))
    assert_same_numbers(
        ranklens.diagnose(names),
        ranklens.diagnose(whole, **OPTIONS),
        ("estimates", "comparisons", "weights", "positions", "clip_ladder"),
    )
    gate = {"baseline": "order", "margin": "2%", "each_segment": True}
    unfitted = OPTIONS | {"column": "query="}
    assert_same_numbers(
        ranklens.compare(names, **gate), ranklens.compare(whole, **unfitted, **gate)
    )
    assert_same_numbers(
        ranklens.estimate([*names[:2], table(day(3))], **OPTIONS),
        ranklens.estimate(whole, **OPTIONS),
    )


def test_a_summary_holds_no_ids():
    rows = changed(
        day(2),
        impression_id=lambda r: f"secret{r['impression_id']}",
        user_id=lambda r: "secret",
        query_id=lambda r: "secret",
    )
    assert "secret" not in Path(saved(rows, "1.json")).read_text()


def test_the_same_input_counts_once_under_any_name_format_or_order(tmp_path):
    ranklens.estimate(save(day(2)[::-1], tmp_path / "other.csv"), save="b.json", **OPTIONS)
    result = ranklens.estimate([saved(day(2), "a.json"), "b.json", shutil.copy("a.json", "c.bak")])
    assert_same_numbers(result, ranklens.estimate("a.json"))
    assert "duplicates" in codes(result)


@pytest.mark.parametrize(
    "redone",
    [changed(day(2), click=lambda row: row["position"] == 2), day(2)[50:], day(2) + day(4)],
)
def test_a_redone_day_is_refused(redone):
    with pytest.raises(
        RanklensError, match=r"a\.json and b\.json hold some of the same impression ids"
    ):
        ranklens.estimate([saved(day(2), "a.json"), saved(redone, "b.json")])


def test_a_small_file_inside_a_large_summary_is_noticed(tmp_path):
    paths = [
        save(tidy_log(2)[:10], tmp_path / "small.csv"),
        save(tidy_log(4, 3000), tmp_path / "large.csv"),
    ]
    ranklens.estimate(paths, save="both.json")
    with pytest.raises(RanklensError, match="same impression ids"):
        ranklens.estimate(["both.json", paths[0]])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"eta": 0.5}, "propensities"),
        ({"clip": 3}, "clip"),
        ({"metric": "top@2"}, "metrics"),
        ({"where": "device=mobile"}, "where"),
        ({"score": "other=new"}, "ranker names"),
        ({"cluster": "query"}, "cluster"),
    ],
)
def test_other_settings_are_refused(options, named):
    with pytest.raises(RanklensError, match=f"differ in .*{named}"):
        ranklens.estimate([saved(day(2), "a.json"), saved(day(4), "b.json", **options)])
    with pytest.raises(RanklensError, match=f"saved with .*{named}"):
        ranklens.estimate("a.json", **options)


def test_damage_is_noticed_but_reformatting_is_not():
    path = Path(saved(day(2), "a.json"))
    expected, document = ranklens.estimate(path), json.loads(path.read_text())
    path.write_text(json.dumps(document, indent=1, sort_keys=True))
    assert ranklens.estimate(path, score="new", rank="order").estimates == expected.estimates
    intact = json.loads(path.read_text())
    document["tables"][0]["values"][0][0] += 1
    for text, message in (
        (json.dumps(document), "changed"),
        (json.dumps(intact | {"allow_gaps": True}), "changed"),
        (json.dumps(intact | {"columns": {}}), "changed"),
        (json.dumps(document)[:900], "cut off"),
        (json.dumps(document | {"version": 3}), "Upgrade"),
    ):
        path.write_text(text)
        with pytest.raises(RanklensError, match=message):
            ranklens.estimate(path)


def test_saving_never_overwrites_other_data(tmp_path):
    log, notes = save(day(2), tmp_path / "log.txt"), tmp_path / "notes.txt"
    notes.write_text("mine")
    for target in (log, notes):
        with pytest.raises(RanklensError, match="would overwrite"):
            ranklens.estimate(log, save=target)
    assert notes.read_text() == "mine"


def test_a_stored_version_1_summary_opens_whole_and_merges_with_new_ones():
    """The file was saved from `day(1)` with OPTIONS, and must never be made again."""
    parts = ("estimates", "comparisons", "weights", "positions")
    assert_same_but_for_ranges(
        ranklens.diagnose(STORED), ranklens.diagnose(table(day(1)), **OPTIONS), parts
    )
    merged = ranklens.estimate([STORED, saved(day(2), "2.json"), saved(day(1), "again.json")])
    assert_same_but_for_ranges(merged, ranklens.estimate(table(day(1) + day(2)), **OPTIONS))


def test_a_version_1_summary_of_a_fitted_curve_keeps_its_errors():
    """The file was saved from this log, under the stored curve, and must never be made again."""
    log, stored = (
        simulator(impressions=400, seed=5).table(),
        STORED.with_name("fitted_version_1.json"),
    )
    options = {"score": "new", "propensities": STORED.with_name("propensities_version_1.csv")}
    result = ranklens.compare(stored, estimator="ips")
    assert result.settings["propensities"]["basis"] == "observed"
    assert_same_but_for_ranges(
        result, ranklens.compare(log, estimator="ips", **options), ("estimates",)
    )
    assert "pooled_apart" in codes(
        ranklens.estimate(
            [stored, simulator(impressions=400).table()], estimator="pooled", **options
        )
    )


def assert_same_but_for_ranges(result, expected, parts=("estimates", "comparisons")):
    """Version 1 gives the lift under another curve exactly, and its interval's width nearly."""
    found, wanted = result.to_dict(), expected.to_dict()
    for own, right in zip(found["comparisons"], wanted["comparisons"], strict=True):
        curves, right_curves = own.pop("curves"), right.pop("curves")
        assert [c["lift"] for c in curves] == approx([c["lift"] for c in right_curves])
        ends = [[row.pop(f"lift_range_{end}") for end in ("low", "high")] for row in (own, right)]
        if curves:
            assert ends[0] == approx(ends[1], abs=0.1 * (ends[1][1] - ends[1][0]))
    assert_same_numbers(found, wanted, parts)


def test_a_day_inside_a_month_is_refused_and_a_straddling_impression_warns():
    month = tidy_log(2, 3000)
    with pytest.raises(RanklensError, match="same impression ids"):
        ranklens.estimate([saved(month, "month.json"), saved(month[:500], "day.json")])
    assert "shared_impressions" in codes(
        ranklens.estimate([saved(month[:502], "a.json"), saved(month[502:1000], "b.json")])
    )


def test_other_columns_under_the_same_names():
    first, second = saved(day(2), "a.json"), saved(day(4), "b.json", score="new=doc_id")
    assert "other_columns" in codes(ranklens.estimate([first, second]))
    assert ranklens.estimate(second, score="new").log.impressions == 120
    for options in ({"score": "new=doc_id"}, {"column": "reward=order"}, {"events": "e.csv"}):
        with pytest.raises(RanklensError, match=r"a\.json was saved with"):
            ranklens.estimate(first, **options)
