import csv
import io
import json
import re

import pytest

import ranklens
from ranklens.cli.output import deliver, tell
from ranklens.options import Delivery
from ranklens.options.commands import COMMANDS
from tests.support.logs import changed, save, tidy_log

NASTY = ["=cmd()", "[/x] [red]", "\x1b[2J", "a|b *c* <b> @team", "日本語" * 30]


@pytest.fixture
def log(tmp_path):
    rows = changed(
        tidy_log(impressions=200),
        device=lambda row: NASTY[row["impression_id"] % 5],
        click=lambda row: row["click"] * 123456.0,
    )
    return save(rows, tmp_path / "log.parquet")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(cli, command):
    shown = cli(command, "--help").stdout
    assert f"Example: ranklens {command}" in shown
    assert "<bool>" not in shown
    assert "<list" not in shown


def test_help_does_not_load_the_array_libraries(cli):
    imports = cli("estimate", "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "typer" in imports
    assert "numpy" not in imports
    assert "pyarrow" not in imports


def test_an_estimate_does_not_load_pandas(cli, log):
    imports = cli("estimate", log, "--score", "new", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "pyarrow.parquet" in imports
    assert "pandas.core" not in imports


def test_json_has_the_fixed_keys_and_null_for_what_is_undefined(cli):
    one = b"impression_id,position,click,new\n1,1,0,1\n1,2,0,2\n"
    printed = json.loads(
        cli(
            "compare", "-", "--score", "new", "--eta", 1, "--format", "json", stdin=one, code=3
        ).stdout,
        parse_constant=pytest.fail,
    )
    assert printed["log"].items() >= {
        ("files", 1),
        ("rows", 2),
        ("impressions", 1),
        ("rewarded_rows", 0),
    }
    assert {"columns", "clip", "confidence"} <= printed["settings"].keys()
    assert printed["estimates"][0]["std_error"] is None
    assert printed["estimates"][2]["value"] is None
    assert printed["comparisons"][0]["reasons"] == ["no_rewards"]
    assert printed["warnings"][0].keys() == {"code", "message"}


@pytest.mark.parametrize("columns", ["80", "40"])
def test_tables_cut_no_number_and_obey_no_data(cli, log, columns):
    printed = cli(
        "estimate", log, "--score", "a_very_long_" * 6 + "=new", "--by", "device", COLUMNS=columns
    ).stdout
    for row in ranklens.estimate(log, score="new").estimates[:2]:
        assert f"[{row.ci_low:.0f}, {row.ci_high:.0f}]" in printed
    assert "\x1b" not in printed
    assert "…" not in printed
    assert "[/x] [red]" in printed


def test_every_table_fits_80_columns(cli, tmp_path):
    cli("simulate", "log.parquet", "--days", 3, "--loggers", 2, "--depth", 6)
    for words in (
        ["compare", "--score", "new", "--eta", 1, "--by", "day", "--each-segment", "--verbose"],
        ["diagnose", "--score", "new", "--movers", 2],
        ["propensity"],
    ):
        assert max(map(len, cli(words[0], "log.parquet", *words[1:]).stdout.splitlines())) <= 80


def test_csv_is_safe_in_a_spreadsheet(cli, log):
    rows = list(
        csv.DictReader(
            io.StringIO(
                cli(
                    "estimate", log, "--score", "@x=new", "--by", "device", "--format", "csv"
                ).stdout
            )
        )
    )
    assert rows[1]["ranker"] == "'@x"
    assert float(rows[1]["difference"]) == pytest.approx(
        ranklens.estimate(log, score="new").comparisons[0].difference
    )
    assert not any(re.match("[=+@\x1b]", cell) for row in rows for cell in row.values())


def test_markdown_opens_with_the_verdict_and_keeps_text_text(cli, log):
    printed = cli(
        "compare", log, "--rank", "position", "--eta", 0, "--by", "device", "--format", "markdown"
    ).stdout
    assert printed.startswith("## PASS: no worse")
    assert r"a\|b \*c\* &lt;b&gt; @&#8203;team" in printed


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json"])
def test_no_label_becomes_a_command_of_github_actions(tmp_path, capsys, format):
    labels = ["::error::x", " \u00a0::error::x", "a\n::error::x", "a\r::error::x", "##[error]x"]
    rows = changed(tidy_log(impressions=50), device=lambda row: labels[row["impression_id"] % 5])
    wrapping = "word " + "::error::x " * 30
    result = ranklens.estimate(
        save(rows, tmp_path / "log.parquet"),
        score={"::error::x": "new", wrapping.strip(): "new"},
        eta=1,
        by="device",
    )
    deliver(result, Delivery(format=format))
    tell("error", "in two lines\n  ::error::x")
    printed = capsys.readouterr()
    assert "::error::x" in printed.out
    for line in (printed.out + printed.err).splitlines():
        assert not line.strip().startswith("::")
        assert "##[" not in line
    if format == "json":
        assert json.loads(printed.out) == json.loads(json.dumps(result.to_dict()))


def test_a_notebook_shows_escaped_rows(log):
    result = ranklens.estimate(log, score="new", by="device")
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert result.to_arrow()["value"].to_pylist() == [row.value for row in result.estimates]


def test_warnings_go_to_stderr_unless_quiet(cli, log):
    assert "[thin_evidence]" in cli("estimate", log, "--by", "device").stderr
    assert cli("estimate", log, "--by", "device", "--quiet").stderr == ""


@pytest.mark.parametrize(
    "words",
    [
        ["estimate", "absent.csv"],
        ["estimate"],
        ["estimate", "-", "--clip", "nan"],
        ["simulate", "x.xlsx"],
        ["nothing"],
    ],
)
def test_errors_exit_2_and_print_no_result(cli, words):
    assert cli(*words, code=2).stdout == ""


def test_shell_completion(cli):
    def completed(line):
        return cli(
            _RANKLENS_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(line.count(" "))
        ).stdout.split()

    assert completed("ranklens compare --marg") == ["--margin"]
    assert completed("ranklens estimate --format ma") == ["markdown"]
