"""Outputs at a URL: each object is whole or absent, `_SUCCESS` comes last, and nothing of the user's is replaced."""

import gzip
import json
import os
import signal
from unittest.mock import Mock

import fsspec
import pytest

from dmtool import uploads
from dmtool.api import svm
from dmtool.errors import RunError
from dmtool.io.output import whole_file
from tests.cluster import Cluster
from tests.generate import write_corpus
from tests.support import FIXTURES

pytestmark = [pytest.mark.s3, pytest.mark.slow]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """One shard is so large that all the workers write it together."""
    path = tmp_path_factory.mktemp("shards") / "corpus.jsonl"
    write_corpus(path, count=4000)
    lines = path.read_bytes().splitlines(keepends=True)
    return {
        "large.jsonl": b"".join(lines[:3800]),
        "small.jsonl.gz": gzip.compress(b"".join(lines[3800:3900]), mtime=0),
        "de/inner.jsonl": b"".join(lines[3900:]),
    }


@pytest.fixture
def bucket(cli, s3, shards):
    name = f"bucket-{os.urandom(4).hex()}"
    s3.make_bucket(name, {f"raw/{key}": body for key, body in shards.items()})
    cli.env |= s3.env
    return name


def clean(bucket, folder="clean"):
    return ["lsh", f"s3://{bucket}/raw/", "--emit", "unique", "-o", f"s3://{bucket}/{folder}/"]


def local_result(cli, bucket):
    cli("lsh", f"s3://{bucket}/raw/", "--emit", "unique", "-o", "local/")
    folder = cli.folder / "local"
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.jsonl*")} | {
        "_SUCCESS": b""
    }


@pytest.mark.slow
def test_every_back_end_uploads_the_same_shards(cli, s3, bucket):
    expected = local_result(cli, bucket)
    with Cluster(cli.folder, env=s3.env) as cluster:
        for number, flags in enumerate(
            (["--workers", 1], ["--workers", 2], ["--scheduler", cluster.address])
        ):
            cli(*clean(bucket, number), *flags)
            assert s3.objects(bucket, f"{number}/") == expected
    cli(*clean(bucket, "deaths"), "--workers", 2, module="tests.killing")
    assert s3.objects(bucket, "deaths/") == expected


def test_files_summaries_reports_and_models(cli, s3, bucket):
    train = ["svm", "train", FIXTURES / "train.txt"]
    url = f"s3://{bucket}/out"
    cli(*train, "-o", "model.npz")
    cli(*train, "-o", f"{url}/model.npz", "--summary", f"{url}/run.json", "--report", f"{url}/run.html")
    for target in ("labels.parquet", f"{url}/labels.parquet"):
        cli("svm", "predict", f"{url}/model.npz", FIXTURES / "test.txt", "-o", target)

    objects = s3.objects(bucket, "out/")
    assert json.loads(objects.pop("run.json"))["seconds"] > 0
    assert b"<html" in objects.pop("run.html")
    assert objects == {name: (cli.folder / name).read_bytes() for name in ("model.npz", "labels.parquet")}


def test_documents_and_tables_in_a_folder(cli, s3, bucket):
    for name, text in {
        "a.txt": "an owl sat on the oak",
        "b.txt": "An owl sat on the oak",
        "c.txt": "a fox",
    }.items():
        cli.write(f"notes/{name}", text)
    cli("lsh", "notes", "--emit", "unique", "-o", f"s3://{bucket}/notes/")
    assert set(s3.objects(bucket, "notes/")) == {"a.txt", "c.txt", "_SUCCESS"}
    cli("lsh", "notes", "-o", f"s3://{bucket}/pairs/")
    assert s3.objects(bucket, "pairs/") == {"part-00000.tsv": cli("lsh", "notes").encode(), "_SUCCESS": b""}


def test_the_next_run_completes_a_killed_one_and_aborts_only_its_uploads(cli, s3, bucket):
    expected = local_result(cli, bucket)
    process = cli.start(*clean(bucket), "--checkpoint", "work", module="tests.dying")
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert set(s3.objects(bucket, "clean/")) == set(expected) - {"_SUCCESS"}

    s3.client.delete_object(Bucket=bucket, Key="clean/large.jsonl")
    for key in ("clean/large.jsonl", "clean/large.jsonl.theirs"):
        s3.client.create_multipart_upload(Bucket=bucket, Key=key)
    cli(*clean(bucket), "--checkpoint", "work")
    assert s3.objects(bucket, "clean/") == expected
    assert s3.unfinished_uploads(bucket) == ["clean/large.jsonl.theirs"]


def test_nothing_of_the_users_is_replaced(cli, s3, bucket):
    cli(*clean(bucket))
    s3.client.put_object(Bucket=bucket, Key="mine/notes.txt", Body=b"mine")
    s3.client.put_object(Bucket=bucket, Key="empty/_SUCCESS", Body=b"")
    before = s3.objects(bucket)

    cli(*clean(bucket))
    assert "holds other data" in cli.refusal(*clean(bucket), "--threshold", 0.99)
    assert "already holds" in cli.refusal(*clean(bucket, "mine"))
    assert "already holds" in cli.refusal(*clean(bucket, "empty"))
    assert "is a file" in cli.refusal(*clean(bucket, "mine/notes.txt"))
    assert "also an input" in cli.refusal(*clean(bucket, "raw"))
    for source in ("raw/", "raw/*.jsonl", "raw/large.jsonl"):
        refusal = cli.refusal("lsh", f"s3://{bucket}/{source}", "-o", f"s3a://{bucket}/raw/large.jsonl")
        assert "also an input" in refusal
    assert "only shards" in cli.refusal(*clean(bucket), "--summary", f"s3://{bucket}/clean/run.json")
    assert s3.objects(bucket) == before


def test_what_cannot_be_uploaded_is_refused_at_once(cli, s3, bucket):
    videos = FIXTURES / "videos.txt"
    url = f"s3://{bucket}/state"
    assert "cannot write s3://no-such-bucket/a" in cli.refusal("lsh", videos, "-o", "s3://no-such-bucket/a")
    assert "it is a bucket" in cli.refusal("lsh", videos, "-o", f"s3://{bucket}")
    assert "takes no files" in cli.refusal("lsh", videos, "-o", "http://127.0.0.1/a")
    assert "must be local" in cli.refusal("lsh", videos, "--index", url, "--update")
    assert "must be local" in cli.refusal("imtrends", "build", FIXTURES / "crawl.warc.gz", "-o", f"{url}/")
    cli("bandit", "replay", FIXTURES / "clicks.txt.gz", "-o", f"{url}.npz")
    update = ["bandit", "update", f"{url}.npz", FIXTURES / "clicks.txt.gz", "-o"]
    assert "must be local" in cli.refusal(*update, f"{url}.npz")
    cli(*update, f"{url}-2.npz")
    assert not (cli.folder / "s3:").exists()


def test_an_upload_that_fails_halfway_leaves_nothing(s3, bucket, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)

    def break_off(_local_path, path):
        s3.client.create_multipart_upload(Bucket=bucket, Key=path.partition("/")[2])
        raise ConnectionResetError

    file_system, _ = uploads.file_system_of(f"s3://{bucket}")
    monkeypatch.setattr(file_system, "put_file", break_off)
    with pytest.raises(RunError, match="keeps failing"), whole_file(f"s3://{bucket}/out/a") as output:
        output.write(b"some bytes")
    assert not s3.objects(bucket, "out/") and not s3.unfinished_uploads(bucket)


def test_other_file_systems(cli):
    model = svm.train([[0], [1], [8], [9]], [0, 0, 1, 1])
    svm.save(model, "memory://models/one.npz")
    assert fsspec.filesystem("memory").find("/models") == ["/models/one.npz"]
    assert svm.load("memory://models/one.npz").to_bytes() == model.to_bytes()

    cli("lsh", FIXTURES / "videos.txt", "-o", f"file://{cli.folder}/pairs.tsv")
    assert (cli.folder / "pairs.tsv").read_text() == cli("lsh", FIXTURES / "videos.txt")
    cli("lsh", FIXTURES / "videos.txt", "--emit", "unique", "-o", f"file://{cli.folder}/clean/")
    assert os.listdir(cli.folder / "clean") == ["videos.txt"]


def test_a_store_that_fails_to_answer_is_not_taken_to_be_empty(tmp_path, monkeypatch):
    memory = fsspec.filesystem("memory")
    memory.pipe("/theirs/a[1].txt", b"theirs")
    (tmp_path / "ours").write_bytes(b"ours")
    with monkeypatch.context() as patch, pytest.raises(RunError, match="keeps failing"):
        patch.setattr(memory, "info", Mock(side_effect=TimeoutError))
        uploads.upload_new(str(tmp_path / "ours"), "memory://theirs/a[1].txt")
    assert memory.cat_file("/theirs/a[1].txt") == b"theirs"
    uploads.upload_new(str(tmp_path / "ours"), "memory://theirs/b[1].txt")
    assert memory.cat_file("/theirs/b[1].txt") == b"ours"
