"""S3, against a server on loopback. Nothing here may contact another address."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from deltalake import DeltaTable, write_deltalake
from moto.server import ThreadedMotoServer
from pyarrow import fs

import ranklens
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.engine.compaction import compacted
from ranklens.engine.workers import Threads
from ranklens.errors import RanklensError, redact
from ranklens.io.formats.sources import find_sources
from ranklens.storage.locations import Location
from ranklens.storage.spill import SpillWriter
from tests.support.logs import assert_same_numbers, run_rows, save, table, tidy_log

SECRET = "notARealSecret"


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """The URL of a key, in a bucket that holds a log in two parts and a run."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "{}:{}".format(*server.get_host_and_port())
    for name, value in {
        "EC2_METADATA_DISABLED": "true",
        "ENDPOINT_URL": f"http://{address}",
        "ACCESS_KEY_ID": "key",
        "SECRET_ACCESS_KEY": SECRET,
        "DEFAULT_REGION": "us-east-1",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    store = fs.S3FileSystem(
        access_key="key",
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=address,
        scheme="http",
        allow_bucket_creation=True,
    )
    store.create_dir("clicks")
    for key, rows in {
        "log/date=1/a.parquet": tidy_log(1),
        "log/date=2/b.csv": tidy_log(2),
        "run.csv": run_rows(1),
    }.items():
        with store.open_output_stream(f"clicks/{key}") as stream:
            stream.write(save(rows, tmp_path / "local" / key).read_bytes())
    yield (
        lambda key: (
            f"s3://key:{SECRET}@clicks/{key}?region=us-east-1&scheme=http&endpoint_override={address}"
        )
    )
    store.delete_dir_contents("clicks")
    server.stop()


def test_spill_files_are_merged_in_a_bucket(bucket, shrink):
    shrink(10)
    folder, keys = Location.of(bucket("scratch")), mix(np.arange(200, dtype=np.uint64))
    writer = SpillWriter(folder, buffer_bytes=0)
    for part in np.split(keys, 4):
        writer.add(Rows(key=part), part)
    merged = compacted(writer.finish(), Threads(1, None), folder)
    assert len(folder.filesystem.get_file_info(fs.FileSelector(folder.path))) == 1
    assert sorted(merged.read()["key"].tolist()) == sorted(keys.tolist())


def test_logs_runs_and_summaries(bucket, cli, tmp_path):
    expected = ranklens.estimate("local/log", run=table(run_rows(1)), by="date")
    done = cli(
        "estimate",
        bucket("log"),
        "--run",
        bucket("run.csv"),
        "--by",
        "date",
        "--save",
        bucket("day.json"),
        "--format",
        "json",
        "--html",
        "r.html",
        "--temp-dir",
        bucket("tmp"),
    )
    assert_same_numbers(json.loads(done.stdout), expected)
    again = cli("estimate", bucket("*.json"), "--save", "copy.json", "--format", "json")
    assert_same_numbers(json.loads(again.stdout), expected)
    missing = cli("estimate", bucket("absent.csv"), code=2).stderr
    assert "s3://clicks/absent.csv: no such file" in missing
    written = [(tmp_path / name).read_text() for name in ("r.html", "copy.json")]
    assert SECRET not in "".join([done.stdout, done.stderr, missing, *written])


@pytest.mark.parametrize(
    "url", ["s3://id:se/cr+et@b/k", "s3://b/k?secret_key=x", "s3://id:x@b/k?a=b"]
)
def test_credentials_are_dropped_from_messages(url):
    assert redact(f"in '{url}'") == "in 's3://b/k'"


def upload(folder, bucket):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            with Location.of(bucket(path.as_posix())).create() as stream:
                stream.write(path.read_bytes())


def test_globs_and_odd_keys_are_as_on_disk(bucket):
    for number, hour in enumerate(["1", "10", "11", "1%3A30", "été 2"]):
        save(tidy_log(number, impressions=9), Path(f"my logs/hour={hour}/a.csv"))
    save(tidy_log(9), Path("my logs/_temporary/a.csv"))
    upload("my logs", bucket)
    counts = {"hour=1?": 2, "hour=1[!0]/*": 1, "hour=1?/a.csv": 2, "*": 5, "**/a.csv": 5}
    for pattern, count in (counts | {"hour=1%3A30": 1, "hour=été 2/a.csv": 1}).items():
        local, remote = (
            [(s.name.removeprefix("s3://clicks/"), s.partition) for s in find_sources([p], None)]
            for p in (f"my logs/{pattern}", bucket(f"my logs/{pattern}"))
        )
        assert len(remote) == count
        assert [pair[0] for pair in remote] == [pair[0] for pair in local]
        assert [pair[1]["hour"] for pair in remote] == [pair[1]["hour"] for pair in local]
    found = ranklens.estimate(bucket("my logs"), by="hour")
    assert_same_numbers(found, ranklens.estimate("my logs", by="hour"))


def test_the_documented_ways_to_a_plain_http_server(bucket, monkeypatch):
    docs = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    url = next(line for line in docs.splitlines() if line.startswith("s3://"))
    expected = ranklens.estimate("local/log")
    assert_same_numbers(ranklens.estimate("s3://clicks/log"), expected)
    url = url.replace("localhost:9000", os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert_same_numbers(ranklens.estimate(url), expected)


def test_tables_and_outputs_in_a_bucket(bucket):
    for seed in (1, 2):
        write_deltalake("lake/é t", table(tidy_log(seed)), mode="append", partition_by=["device"])
    DeltaTable("lake/é t").delete("impression_id >= 200000")
    save(tidy_log(), Path("ice/data/a.parquet"))
    save(tidy_log(), Path("ice/metadata/v1.metadata.json"))
    upload("lake", bucket)
    upload("ice", bucket)
    expected = ranklens.estimate(table(tidy_log(1)), by="device")
    for url in (bucket("lake/é t"), "s3://clicks/lake/é t/device=*"):
        assert_same_numbers(ranklens.estimate(url, by="device"), expected)
    for key in ("lake", "lake/**/*.parquet", "ice", "ice/data", "ice/*/*.parquet", ""):
        with pytest.raises(RanklensError, match="Delta" if "lake" in key else "Iceberg"):
            ranklens.estimate(bucket(key))
    with pytest.raises(RanklensError, match="not a summary"):
        ranklens.estimate(bucket("log"), save=bucket("ice/metadata/v1.metadata.json"))
