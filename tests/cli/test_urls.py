"""Inputs on an S3 server of the tests' own, on 127.0.0.1."""

import gzip
import logging
import os

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmtool.errors import InputError
from dmtool.locations import open_binary, pinned
from tests.cluster import Cluster
from tests.crawls import encoded, landscape
from tests.generate import write_videos
from tests.support import FIXTURES

pytestmark = pytest.mark.s3


def _put_folders(s3):
    """Fill the bucket `folders` as a console does, which marks each folder with an empty object."""
    markers = ["one/", "one/inner/", "one/empty/", "one/inner_$folder$", "two", "pictures/"]
    objects = dict.fromkeys(markers, b"")
    for key in ("one/a.jsonl", "one/inner/b.jsonl", "two/c.jsonl"):
        objects[key] = b'{"text": "The river rose two metres overnight."}\n'
    for number in range(6):
        objects[f"pictures/{number}.jpg"] = encoded(landscape(number % 2))
    objects["pictures/2020/unnamed"] = encoded(landscape(0))
    objects["pictures/notes.txt"] = b"These are no pictures."
    s3.make_bucket("folders", objects)


@pytest.fixture(scope="module")
def store(tmp_path_factory, s3):
    """The files' folder, and the environment that finds them in the bucket `data`."""
    folder = tmp_path_factory.mktemp("bucket")
    write_videos(folder / "videos.txt", 20_000)
    rows = np.random.default_rng(0).normal(size=(500, 3))
    np.save(folder / "rows.npy", rows)
    np.savez(folder / "rows.npz", rows)
    pq.write_table(pa.table({"v": rows.tolist()}), folder / "rows.parquet")
    (folder / "train.txt.gz").write_bytes(gzip.compress((FIXTURES / "train.txt").read_bytes()))
    for name in ("crawl.warc.gz", "clicks.txt.gz"):
        (folder / name).write_bytes((FIXTURES / name).read_bytes())

    s3.make_bucket("data", {path.name: path.read_bytes() for path in folder.iterdir()})
    _put_folders(s3)
    return folder, s3.env


@pytest.mark.parametrize(
    "command",
    [
        "kmeans fit {0}/rows.npy {0}/rows.npz -k 4",
        "kmeans fit {0}/rows.parquet -k 4",
        "svm tune {0}/train.txt.gz -C 1",
        "bandit replay {0}/clicks.txt.gz",
        "imtrends hash {0}/crawl.warc.gz",
    ],
)
@pytest.mark.slow
def test_a_url_gives_what_the_file_does(cli, store, command):
    cli.env |= store[1]
    assert cli(*command.format("s3://data").split()) == cli(*command.format(store[0]).split()) != ""


@pytest.mark.slow
def test_every_back_end_reads_by_range(cli, store, caplog):
    cli.env |= store[1]
    expected = cli("lsh", store[0] / "videos.txt")
    caplog.set_level(logging.INFO, "werkzeug")
    with Cluster(cli.folder, env=store[1]) as cluster:
        for flags in (["--workers", 1], ["--workers", 2], ["--scheduler", cluster.address]):
            assert cli("lsh", "s3://data/videos.txt", *flags) == expected
    requests = [line for line in caplog.messages if "GET /data/videos.txt" in line]
    is_logged = "DMTOOL_TEST_S3" not in os.environ  # Only the mock runs in this process.
    assert bool(requests) == is_logged and all('" 206 ' in line for line in requests)


def test_wildcards_and_folders(cli, store):
    cli.env |= store[1]
    expected = cli("kmeans", "fit", store[0] / "rows.npy", store[0] / "rows.npz", "-k", 4)
    assert cli("kmeans", "fit", "s3://data/rows.np*", "-k", 4) == expected
    assert cli("kmeans", "fit", "s3://data/", "--include", "*.np?", "-k", 4) == expected


def test_a_bad_url_is_named(cli, store):
    cli.env |= store[1]
    assert "s3://data/nothing: no such file" in cli.refusal("lsh", "s3://data/nothing")
    assert "no such file" in cli.refusal("lsh", "s3://data/videos.txt", "--against", "s3://data/*.csv")
    assert "Protocol not known" in cli.refusal("lsh", "nosuch://data/x")


@pytest.mark.parametrize(("url", "items"), [("one", 2), ("one/", 2), ("one/*", 1), ("two", 1)])
def test_an_empty_object_marks_a_folder(cli, store, url, items):
    cli.env |= store[1]
    summary = cli.summary("lsh", f"s3://folders/{url}")
    assert summary["items"] == summary["read_as"]["input"]["files"] == items
    assert summary["read_as"]["input"]["passed_over"] == 0


def test_a_folder_of_pictures(cli, store):
    cli.env |= store[1]
    summary = cli.summary("imtrends", "build", "s3://folders/pictures/", "-o", "trends")
    assert (summary["images"], summary["clusters"]) == (7, 2)
    assert len(list(cli.folder.glob("trends/*/*.jpg"))) == 2
    names = {row[0] for row in cli.rows("imtrends", "members", "trends")}
    assert names == {"pictures/2020/unnamed", *(f"pictures/{number}.jpg" for number in range(6))}


def test_a_replaced_object_is_refused(store, monkeypatch):
    for name, value in store[1].items():
        monkeypatch.setenv(name, value)
    bucket = boto3.resource("s3").Bucket("folders")
    bucket.put_object(Key="replaced", Body=b"a" * 100)
    url = pinned("s3://folders/replaced")
    with open_binary(url) as opened_before:
        bucket.put_object(Key="replaced", Body=b"b" * 100)
        with pytest.raises(InputError, match="changed while"):
            opened_before.read()
    with pytest.raises(InputError, match="changed while"):
        open_binary(url)
