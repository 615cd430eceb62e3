"""Folders, globs and links, and input that is not all there."""

import ntpath
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import ranklens
from ranklens import RanklensError
from ranklens.commands import session
from ranklens.io.formats.sources import find_sources, partition_of
from ranklens.storage import locations
from ranklens.storage.locations import Location
from tests.support.logs import run_rows, save, tidy_log


@pytest.fixture(autouse=True)
def log(private_folders):
    for hour in (1, 10, 11):
        save(tidy_log(hour, impressions=30), Path(f"log/hour={hour}/a.parquet"))


def names(path):
    return [source.name for source in find_sources([path], None)]


@pytest.mark.parametrize(
    ("pattern", "hours"),
    [
        ("log/hour=1?", [10, 11]),
        ("l*/hour=1[!0]/a.*", [11]),
        ("**/a.parquet", [1, 10, 11]),
        ("log/**", [1, 10, 11]),
    ],
)
def test_globs(pattern, hours):
    assert names(Location.of(pattern)) == names(pattern)
    assert names(pattern) == [f"log/hour={hour}/a.parquet" for hour in hours]


def test_a_folder_whose_name_looks_like_a_glob():
    os.rename("log", "log[1]")
    assert len(names("log[1]/*/*.parquet")) == 3


@pytest.mark.parametrize("path", ["log", "log/**/*.parquet"])
def test_links_that_loop_add_nothing(path):
    save(tidy_log(), Path("other.parquet"))
    for name, target in {"x": ".", "y": ".", "up": "..", "current": "hour=11"}.items():
        os.symlink(target, f"log/{name}")
    found = ranklens.estimate(path, by="hour")
    assert found.log.impressions == 90


def test_a_linked_folder_is_read():
    os.mkdir("week")
    os.symlink("../log/hour=1", "week/a")
    assert names("week") == ["week/a/a.parquet"]


@pytest.mark.parametrize("path", ["log", "log/*", "log/*/*.parquet", "**/a.*", "log/hour=2"])
@pytest.mark.parametrize("target", ["gone", "hour=2"])
def test_a_link_to_nothing(target, path):
    os.symlink(target, "log/hour=2")
    with pytest.raises(RanklensError, match="log/hour=2 is a link to nothing"):
        ranklens.estimate(path)


@pytest.mark.parametrize("path", ["log", "log/*/*"])
@pytest.mark.parametrize("name", ["part-0.snappy.parquet", "part-0.csv.gz"])
def test_a_part_that_was_cut_to_nothing(name, path):
    Path("log/hour=10", name).touch()
    with pytest.raises(RanklensError, match=f"hour=10/{name} is empty"):
        ranklens.estimate(path)


CHANGES = {
    "replaced": lambda path: os.replace(save(tidy_log(7), Path("new" + path.suffix)), path),
    "rewritten at one size": lambda path: os.utime(path, ns=(1, 1)),
    "removed": Path.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("path", ["log/hour=10/a.parquet", "run.csv"])
def test_a_file_that_changes_during_the_run(path, change, monkeypatch):
    def scan_after_the_change(*arguments, scan=session.scan):
        CHANGES[change](Path(path))
        return scan(*arguments)

    monkeypatch.setattr(session, "scan", scan_after_the_change)
    with pytest.raises(RanklensError, match=f"{path} was changed"):
        ranklens.estimate("log", run=save(run_rows(1), Path("run.csv")))


@pytest.mark.parametrize("root", ["C:", r"\\server\share"])
def test_windows_paths(root, monkeypatch):
    monkeypatch.setattr(locations, "os", SimpleNamespace(path=ntpath, curdir="."))
    file = Location.of(root + r"\logs\date=1\hour=2\a.csv")
    folder = root.replace("\\", "/") + "/logs"
    assert partition_of(file) == {"date": "1", "hour": "2"}
    assert file.identity == Location.of(folder).child("date=1/hour=2/a.csv").identity
    assert file.parents()[2].path == folder
    assert file.draft().path.startswith(f"{folder}/date=1/hour=2/.a.csv.")
    assert Location.of(r"C:\a.csv").parents()[0].path == "C:/"
