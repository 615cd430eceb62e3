import os
import subprocess
import sys
import tempfile

import pytest

from ranklens.engine import compaction
from ranklens.io.formats import base, text
from ranklens.io.inputs import shards
from ranklens.storage import spill, sums
from ranklens.summary import overflow

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in a folder of its own, and must leave no temporary file behind."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield scratch
    assert not list(scratch.glob("ranklens-*"))


@pytest.fixture
def shrink(monkeypatch):
    """Make chunks, shards and partitions so small that a small log meets all their edges."""

    def to(rows):
        monkeypatch.setattr(base, "CHUNK_ROWS", rows)
        monkeypatch.setattr(shards, "SHARD_ROWS", rows * 2)
        monkeypatch.setattr(text, "BLOCK_BYTES", rows * 30)
        monkeypatch.setattr(spill, "PARTITION_ROWS", rows * 3)
        monkeypatch.setattr(compaction, "MOST_PARTITIONS", 3)
        monkeypatch.setattr(sums, "MEMORY_BYTES", rows * 50)
        monkeypatch.setattr(overflow, "MOST_HELD", rows)

    return to


@pytest.fixture
def cli():
    """Run the real command, and check its exit code and that it printed no traceback."""

    def run(*words, code=0, stdin=None, **env):
        done = subprocess.run(
            [sys.executable, "-m", "ranklens", *map(str, words)],
            capture_output=True,
            input=stdin or b"",
            env=os.environ | {"COLUMNS": "80"} | env,
            timeout=120,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        assert "Unexpected" not in done.stderr
        return done

    return run
