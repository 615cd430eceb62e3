"""S3, against a server on loopback. Nothing here may contact another address."""

import json

import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

import ranklens
from ranklens.errors import redact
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
    server.stop()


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
