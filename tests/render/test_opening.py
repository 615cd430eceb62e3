"""The answer comes first, fits a screen, and says the same in every format."""

import html
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import ranklens
from ranklens.cli.output import deliver
from ranklens.options import Delivery
from ranklens.render.pages import page
from ranklens.render.report import html_text
from ranklens.results.base import Notice, Tabular

STATED = [1 / position for position in range(1, 11)]
LONG_WARNING = Notice("low_ess", "A few heavy weights carry the estimate. " * 5 + "Get more data.")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """`good` wins, `bad` loses, and `mixed` is `good` but for the few impressions on a tv.

    Only documents that `good` scores low bring revenue.
    """
    path = tmp_path_factory.mktemp("opening") / "log.parquet"
    ranklens.simulate(path, impressions=12_000, score={"good": 0.2, "bad": 9, "near": 1.7}, days=2)
    table = pq.read_table(path)
    good, on_tv = table["good"].to_numpy(), table["impression_id"].to_numpy() % 10 == 0
    looked_at = np.random.default_rng(0).random(len(table)) < 1 / table["position"].to_numpy()
    more = {
        "device": np.where(on_tv, "tv", "phone"),
        "mixed": np.where(on_tv, -good, good),
        "revenue": 5.0 * (looked_at & (good < np.median(good))),
    }
    return pa.table({name: table[name] for name in table.column_names} | more)


@pytest.fixture
def printed(capsys, monkeypatch):
    """stdout and then stderr, at 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def of(result, **delivery):
        deliver(result, Delivery(**delivery))
        return "".join(capsys.readouterr())

    return of


def flowing(text):
    return " ".join(text.split())


def test_every_format_opens_with_all_that_changes_the_meaning(log, printed):
    result = ranklens.compare(
        log,
        score="mixed",
        propensities=STATED,
        margin="1%",
        where="device!=watch",
        by="device",
    )
    result = replace(result, warnings=[LONG_WARNING, Notice("thin_evidence", "The lesser one.")])
    header = re.search("<header>(.*)</header>", html_text(result, ""), re.S)[1]
    openings = [
        printed(result),
        printed(result, format="markdown").split("<details>")[0].replace("\\", ""),
        html.unescape(re.sub("<[^>]*>", " ", header)),
    ]
    row = result.comparisons[0]
    for opening in map(flowing, openings):
        assert "PASS: better" in opening
        assert "mixed, as a re-ranker of the shown list, is better than logged" in opening
        assert f"{row.lift:+.1%} in click" in opening
        assert f"{row.lift_range_low:+.1%} to {row.lift_range_high:+.1%}" in opening
        assert "Position bias: stated by position" in opening
        assert "Only traffic with device!=watch." in opening
        assert "Margin: 1%." in opening
        assert "mixed clearly loses for device=tv" in opening
        assert LONG_WARNING.message in opening
        assert "The lesser one" not in opening
    assert len(openings[0].splitlines()) <= 16
    assert "[thin_evidence]" in openings[0]
    assert re.search(r"^tv .* loses$", printed(result, verbose=True), re.M)


def test_a_guess_that_cannot_decide_still_fits_16_lines(log, printed):
    result = ranklens.compare(log, score="near", margin="1%", guardrail="revenue:50%")
    text = printed(replace(result, warnings=[LONG_WARNING]))
    assert len(text.splitlines()) <= 16
    assert text.startswith("INCONCLUSIVE\n")
    assert f"It is {result.comparisons[0].turning_point}." in flowing(text)
    assert "guessed (η from 0.4 to 1.4)" in flowing(text)
    assert "Margin: 1%, and 50% for revenue." in flowing(text)
    assert flowing(result.comparisons[0].remedy) in flowing(printed(result, verbose=True))


def test_a_guardrail_that_decides_is_named(log, printed):
    options = {"propensities": STATED, "guardrail": "revenue"}
    one = printed(ranklens.compare(log, score="good", **options))
    assert one.startswith("FAIL: worse\n")
    assert re.search(r"is worse than logged: -[\d.]+% in the guardrail revenue", flowing(one))
    assert re.search(r"^click .* better\nrevenue .* worse$", one, re.M)
    two = printed(ranklens.compare(log, score=["good", "bad"], **options))
    assert re.search(r"^good +\+.* worse \(revenue\)$", two, re.M)


def test_thirty_candidates_fit_50_lines_sorted_by_lift(log, printed):
    scores = {f"lgbm_{n:02}": ["bad", "good", "near"][n % 3] for n in range(30)}
    result = ranklens.compare(log, score=scores, eta="0.8..1.3")
    lines = printed(replace(result, warnings=[LONG_WARNING])).splitlines()
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 80
    assert lines[0] == "FAIL: 10 of 30 failed"
    rows = [line.split() for line in lines if re.match(r"lgbm_\d+ +[-+]", line)]
    assert [scores[row[0]] for row in rows] == ["good"] * 10 + ["near"] * 10 + ["bad"] * 10
    assert [row[-1] for row in rows] == [result.verdicts[row[0]] for row in rows]


def test_any_names_the_best_and_its_equals(log, printed):
    scores = {"bad": "bad", "good": "good", "twin": "good"}
    text = printed(ranklens.compare(log, score=scores, propensities=STATED, any=True))
    assert text.startswith("PASS: 2 of 3 passed\n")
    assert "the best is good, though 1 other cannot be told from it" in flowing(text)
    assert re.search(r"better \(best\)\ntwin .* better \(tied\)\nbad .* worse\n", text)


def test_the_details_wait_for_verbose_and_markdown_folds_them(log, printed):
    result = ranklens.compare(log, score="good", propensities=STATED)
    assert "ESS" not in printed(result)
    assert "ESS" in printed(result, verbose=True)
    assert re.search("<details>.*ESS.*</details>\n$", printed(result, format="markdown"), re.S)


def test_estimate_gives_a_range_and_keeps_its_table(log, printed):
    result = ranklens.estimate(log, score="near")
    text, row = printed(result), result.comparisons[0]
    assert row.lift_range_low < row.lift_low
    assert f"range {row.lift_range_low:+.1%} to" in flowing(text.split("\n\n")[0])
    assert re.search(r"value +95% interval +clipped +ESS\n", text)


def test_a_run_over_some_queries_gives_its_share_and_a_lower_bound(log, printed):
    shown = log.filter(pc.less(log["query_id"], 40))
    pairs = shown.group_by(["query_id", "doc_id"]).aggregate([("good", "max")])
    run = pairs.rename_columns(["query_id", "doc_id", "score"]).to_pylist()
    run += [{"query_id": query, "doc_id": 10**6, "score": 2.0} for query in range(40)]
    result = ranklens.compare(
        log, run={"mine": pa.Table.from_pylist(run)}, propensities=STATED, missing="skip"
    )
    sentence = page(result).opening[1].text
    assert f"on the {len(shown) / len(log):.0%} of traffic" in sentence
    assert ": at least " in sentence
    assert "re-ranker" not in sentence


def test_diagnose_opens_with_its_findings(log, printed):
    result = ranklens.diagnose(log, score="good", eta=3)
    before_the_tables = flowing(printed(result).split("Weights of the rewarded rows")[0])
    assert result.warnings
    for finding in result.findings:
        assert flowing(finding) in before_the_tables


def test_a_report_gives_the_period_of_the_log(log, cli, tmp_path):
    pq.write_table(log, "log.parquet")
    cli("estimate", "log.parquet", "--eta", 1, "--html", "report.html")
    assert "from a log of 2026-01-01 to 2026-01-02." in (tmp_path / "report.html").read_text()


def test_a_result_with_no_page_prints_its_answer_and_rows(printed):
    class Count(Tabular):
        answer = "Two were found."

        def rows(self):
            return [{"size": 1.23456, "name": "a"}, {"size": None, "name": "b"}]

    assert flowing(printed(Count()).replace("─", "")) == "Two were found. name size a 1.235 b -"


def test_the_short_answer_says_that_the_list_to_rate_was_written(log, printed, tmp_path):
    pairs = log.group_by(["query_id", "doc_id"]).aggregate([("good", "max")])
    run = pairs.rename_columns(["query_id", "doc_id", "score"]).to_pylist()
    queries = {row["query_id"] for row in run}
    run += [{"query_id": query, "doc_id": 10**6, "score": 99.0} for query in queries]
    given = {"run": {"mine": pa.Table.from_pylist(run)}, "propensities": STATED}
    assert "--to-rate FILE" in flowing(printed(ranklens.compare(log, **given)))
    text = flowing(printed(ranklens.compare(log, **given, to_rate=tmp_path / "list.csv")))
    assert "Fill in the ratings" in text
    assert "--to-rate FILE" not in text
