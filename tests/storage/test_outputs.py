"""An output replaces only a file of its own kind, unless it is forced."""

from pathlib import Path

import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import pytest

import ranklens
from ranklens import RanklensError
from ranklens.commands.outputs import checked_outputs
from ranklens.options import Options
from ranklens.storage.locations import Location
from ranklens.storage.simulated import SIMULATED, marked_writer
from tests.support.logs import save, table, tidy_log

LOG = tidy_log(impressions=600)
WRITERS = {
    "summary.json": lambda path, **more: ranklens.estimate(table(LOG), save=path, **more),
    "curve.csv": lambda path, **more: ranklens.propensity(table(LOG), output=path, **more),
    "log.csv": lambda path, **more: ranklens.simulate(path, impressions=9, **more),
    "log.csv.gz": lambda path, **more: ranklens.simulate(path, impressions=9, **more),
    "log.parquet": lambda path, **more: ranklens.simulate(path, impressions=9, **more),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_user_s_file_is_kept_unless_forced(name):
    write, path = WRITERS[name], save(LOG, Path(name))
    theirs = path.read_bytes()
    with pytest.raises(RanklensError, match=r"would overwrite .*force=True"):
        write(name)
    assert path.read_bytes() == theirs
    write(name, force=True)
    assert path.read_bytes() != theirs
    write(name)
    path.write_bytes(b"")  # as mktemp leaves it
    write(name)
    assert path.stat().st_size


def test_force_never_replaces_an_input():
    with pytest.raises(RanklensError, match="would overwrite an input"):
        ranklens.propensity(save(LOG, Path("log.csv")), output="log.csv", force=True)


def test_reports(cli):
    save(LOG, Path("log.csv"))
    Path("index.html").write_text("<!doctype html><title>Mine</title>")
    assert "--force" in cli("estimate", "log.csv", "--html", "index.html", code=2).stderr
    cli("estimate", "log.csv", "--html", "index.html", "--force")
    Path("first.html").write_text("<!doctype html>\n<head>\n<title>ranklens report</title>")
    for name in ("index.html", "first.html"):
        assert checked_outputs("estimate", Options(), {"--html": name})


@pytest.mark.parametrize(
    ("command", "name", "content", "is_own"),
    [
        (None, "a.csv", "position,propensity,ci_low,source,tail_eta,error_loadings\n", True),
        (None, "a.csv", "position,propensity,click\n1,1,0\n", False),
        (None, "a.csv", "\0\1", False),
        ("judgments", "a.csv", "query,doc,clicks,attractiveness,grade\n", True),
        ("judgments", "a.csv", "query,doc,grade\n", False),
        ("judgments", "a.qrels", "q 0 d 3\n", True),
        ("judgments", "a.qrels", "q Q0 d 3 0.5 run\n", False),
        ("judgments", "a.json", '{"name": "a", "judgmentRatings": []}', True),
        ("judgments", "a.json", '{"name": "a"}', False),
    ],
)
def test_the_kinds_of_output(command, name, content, is_own):
    Path(name).write_text(content)
    if is_own:
        assert checked_outputs(command, Options(output=name), {})["--output"].name == name
    else:
        with pytest.raises(RanklensError, match="would overwrite"):
            checked_outputs(command, Options(output=name), {})


@pytest.mark.parametrize("parquet", [True, False])
def test_a_simulated_file_that_a_user_saved_again_is_theirs(parquet):
    rows, file = table(LOG), Location.of("log")
    with file.replacing() as stream, marked_writer(stream, rows.schema, parquet) as writer:
        writer.write_table(rows)
    assert SIMULATED.recognises(file)
    read = (pq.read_table if parquet else arrow_csv.read_csv)("log")
    assert read.equals(rows)
    (pq.write_table if parquet else arrow_csv.write_csv)(read.slice(5), "log")
    assert not SIMULATED.recognises(file)
