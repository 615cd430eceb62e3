"""The report as a browser lays it out. probe.js does the measuring."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import ranklens
from ranklens import RanklensError
from ranklens.errors import import_extra
from ranklens.render import charts
from ranklens.render.blocks import Span, verdict_cell
from ranklens.render.report import html_text

SCRIPT = "<script>$x$</script>"
GOOD = [
    "lambdamart_v2_2026_12_features_clicks",
    "lambdamart_v2_2026_12_features_dwell",
    "日本語の新しいランキングモデル第二版クリック重視",
    "日本語の新しいランキングモデル第二版滞在時間重視",
    "модель_ранжирования",
    "نموذج_الترتيب",
    SCRIPT,
    "_x" * 50,
]
BAD = ["failed_1", "failed_2", "failed_3", "failed_4"]
WIDTHS = [390, 1280]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--dump-dom",
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    log, saved = folder / "log.parquet", folder / "days.json"
    noises = {f"s{n}": noise for n, noise in enumerate([0.2] * len(GOOD) + [9] * len(BAD))}
    ranklens.simulate(log, impressions=6000, days=5, loggers=3, score=noises, device=[SCRIPT, "tv"])
    sweep = {"score": dict(zip(GOOD + BAD, noises, strict=True)), "eta": 1}
    gate = {"margin": "1%", "trust_propensities": True}
    table = pq.read_table(log)
    without_day_2 = table.filter(pc.not_equal(pc.day(table["timestamp"]), 2))
    return {
        "log": ranklens.compare(without_day_2, **sweep, **gate, by="day", save=saved),
        "summary": ranklens.compare(saved, **gate),
        "diagnose": ranklens.diagnose(log, **sweep, by="device", movers=2),
        "backtest": ranklens.backtest(log, arm="arm", eta=1, by="device"),
        "propensity": ranklens.propensity(log, by="device"),
    }


@pytest.fixture(scope="module")
def reports(results):
    return {name: html_text(result, "ranklens ...") for name, result in results.items()}


@pytest.fixture(scope="module")
def measured(reports, tmp_path_factory):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    pages = json.dumps(reports).replace("</", "<\\/")
    probe = Path(__file__).with_name("probe.js").read_text()
    page = folder / "probe.html"
    page.write_text(f'<meta charset="utf-8"><body><script>const PAGES = {pages};{probe}</script>')
    words = [browser, *FLAGS, f"--user-data-dir={folder / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        words.append("--no-sandbox")
    dom = subprocess.run(
        [*words, page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | {"TMPDIR": "/tmp"},
    ).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))


def test_a_report_has_a_title_and_a_date_and_needs_nothing_else(reports):
    assert "<h1>12 candidates against logged</h1>" in reports["log"]
    for page in reports.values():
        assert f"Made on {date.today()}" in page
        assert "<script" not in page
        assert not re.search(r"(src|href)=\"(?!#)|url\((?!#)|@import", page)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", ["log", "summary", "diagnose", "backtest", "propensity"])
def test_labels_differ_and_everything_is_in_view(measured, name, width):
    page = measured[f"{name} {width}"]
    assert page["fits"]
    assert page["scripts"] == 0
    assert page["hiddenFigures"] == 0
    assert page["charts"]
    for chart in page["charts"]:
        assert len(set(chart["names"])) == len(chart["names"])
        assert chart["escaped"] == 0
        assert chart["plotShare"] > 0.4
        assert chart["plotHeight"] > 20


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", ["log", "summary"])
def test_a_sweep_shows_every_lift_in_percent_and_keeps_the_failures(results, measured, name, width):
    page = measured[f"{name} {width}"]
    judged = [row for row in results[name].comparisons if row.verdict]
    judged.sort(key=lambda row: -row.lift)
    by_title = {chart["title"]: chart for chart in page["charts"]}
    lifts, trend = by_title["The difference"], by_title["The trend by day"]
    assert page["openingLifts"] == [f"{row.lift:+.1%}" for row in judged]
    assert lifts["names"] == [row.ranker for row in judged]
    assert lifts["lifts"] == [f"{row.lift:+.1%} {row.verdict}" for row in judged]
    assert set(BAD) < set(trend["names"])
    assert "4 of 12 are left out" in trend["caption"]
    assert "A cross marks a day that clearly loses" in trend["caption"]


def test_a_backtest_plots_each_prediction_under_what_was_observed(results, measured):
    (chart,) = measured["backtest 390"]["charts"]
    tests = results["backtest"].backtests
    lifts = [lift for test in tests for lift in (test.observed_lift, test.predicted_lift)]
    assert [text.split()[0] for text in chart["lifts"]] == [f"{lift:+z.1%}" for lift in lifts]


def test_the_theme_follows_the_reader(measured):
    assert measured["log 1280"]["background"] == "rgb(255, 255, 255)"
    assert measured["log 390"]["background"] == "rgb(20, 24, 29)"


def test_days_stand_on_a_time_axis(reports):
    """The log lacks its second day, so its first step is twice as long as the others."""
    line = re.search(r'<path d="([^"]*)"[^>]*fill: none; stroke: #3b7dd8', reports["log"])[1]
    days = [float(x) for x in re.findall(r"[ML] ([\d.]+)", line)]
    assert len(days) == 4
    assert days[1] - days[0] == pytest.approx(2 * (days[2] - days[1]))


def test_the_days_that_lose_are_crossed(results):
    losing = [(row.segment["day"], row.lift) for row in results["log"].losing_segments]
    crosses = [(day.isoformat(), lift) for day, lift in charts.trend(results["log"]).crosses]
    assert losing
    assert sorted(crosses) == sorted(losing)


def test_a_long_chart_keeps_the_winner_and_the_losers():
    rows = [Span(f"ok {n}", n / 100, 0, 1, verdict_cell("better")) for n in range(60)]
    rows += [Span(f"bad {n}", -0.001, -1, 0, verdict_cell("worse")) for n in range(39)]
    chart = charts.spans(rows, "")
    assert [row.label for row in chart.rows] == ["ok 59", *(f"bad {n}" for n in range(39))]
    assert "59 of 99 are left out" in chart.caption


def test_the_command_line_writes_the_report(cli, tmp_path):
    ranklens.simulate("log.parquet", impressions=300)
    cli("estimate", "log.parquet", "--score", "new", "--eta", 1, "--html", "report.html")
    assert "<pre>ranklens estimate log.parquet --score" in (tmp_path / "report.html").read_text()


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(RanklensError, match=r'--html needs .* pip install "\.\[report\]"'):
        import_extra("matplotlib", "report", "--html")
