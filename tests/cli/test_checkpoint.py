"""A run that is killed continues from its checkpoint, and ends with the bytes of one that was not."""

import gzip
import os
import re
import signal
import zipfile

import pytest

from dmtool.api import Options, kmeans, lsh
from tests.every_job import JOBS, results
from tests.generate import write_corpus
from tests.support import FIXTURES, Cli

KEPT = ["--checkpoint", "work"]


def kill(cli, *arguments, stdin=None, **when):
    usual = cli.env
    cli.env = usual | {name: str(value) for name, value in when.items()}
    process = cli.start(*arguments, *KEPT, module="tests.dying")
    cli.env = usual
    _, stderr = process.communicate(stdin)
    assert process.returncode == -signal.SIGKILL, stderr.decode()


def reused(cli):
    """How many steps of each pass came from the checkpoint, and how many there were."""
    return [
        (int(had), int(total)) for had, total in re.findall(r"checkpoint had (\d+) of the (\d+)", cli.stderr)
    ]


def pieces(cli, suffix="result"):
    return sorted((cli.folder / "work").glob(f"*.{suffix}"))


class KilledFirst(Cli):
    """Runs each command twice: on one back end until just before its end, and then on another."""

    def __call__(self, *arguments, **options):
        kill(self, *arguments, "--workers", 2)
        kept_count = len(pieces(self))
        printed = super().__call__(*arguments, *KEPT, "--workers", 1, **options)
        assert all(had == total for had, total in reused(self)), self.stderr
        assert reused(self) or not kept_count
        assert not os.listdir(self.folder / "work")
        self.reused_count += len(reused(self))
        return printed


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.slow
def test_every_job_reuses_its_whole_first_pass(tmp_path, data, job, request):
    if job == "embeddings":
        request.getfixturevalue("minilm")
    expected = results(Cli(tmp_path), job, data)
    (tmp_path / ".scratch").rmdir()
    cli = KilledFirst(tmp_path)
    cli.reused_count = 0
    assert results(cli, job, data) == expected
    assert cli.reused_count >= len(JOBS[job]) - (job == "bandit")  # `simulate` reads nothing.


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """One text in several forms, each of many splits."""
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder / "plain.jsonl", count=16_000)
    text = (folder / "plain.jsonl").read_bytes()
    (folder / "packed.jsonl.gz").write_bytes(gzip.compress(text, 1))
    (folder / "shards").mkdir()
    lines = text.splitlines(keepends=True)
    with zipfile.ZipFile(folder / "zipped.zip", "w") as zipped:
        for number in range(8):
            shard = b"".join(lines[number::8])
            (folder / "shards" / f"{number}.jsonl.gz").write_bytes(gzip.compress(shard, 1))
            zipped.writestr(f"{number}.jsonl", shard)
    return folder


@pytest.mark.parametrize("name", ["plain.jsonl", "packed.jsonl.gz", "shards", "zipped.zip"])
@pytest.mark.slow
def test_a_run_may_be_killed_several_times(cli, corpus, name):
    command = ["lsh", corpus / name, "--emit", "clusters"]
    expected = cli(*command)
    kill(cli, *command, DIE_IN="Signing", DIE_AFTER=1)
    kill(cli, *command, DIE_IN="Signing", DIE_AFTER=3)
    assert cli(*command, *KEPT) == expected
    ((had, _),) = reused(cli)
    assert had >= 3


def test_a_cluster_continues_what_a_pool_began(cli, corpus, cluster):
    command = ["lsh", corpus / "plain.jsonl"]
    kill(cli, *command)
    assert cli(*command, *KEPT, "--scheduler", cluster.address) == cli(*command, "-q") != ""


def test_a_pipe_is_known_by_its_content(cli):
    first = (FIXTURES / "videos.txt").read_bytes()
    second = first.replace(b"VIDEO_0", b"VIDEO_9")
    for piped, is_reused in ((first, True), (second, False)):
        expected = cli("lsh", "-", stdin=piped)
        kill(cli, "lsh", "-", stdin=first)
        assert cli("lsh", "-", *KEPT, stdin=piped) == expected
        assert bool(reused(cli)) == is_reused


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_other_settings_or_another_input_reuse_nothing(cli, scheme):
    path = cli.write("videos.txt", (FIXTURES / "videos.txt").read_bytes())
    kill(cli, "lsh", path)
    cli("lsh", path, "--seed", 1, *KEPT)
    assert not reused(cli)

    kill(cli, "lsh", f"{scheme}{path}")
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"VIDEO_0", b"VIDEO_9"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "VIDEO_0" not in cli("lsh", f"{scheme}{path}", *KEPT)
    assert not reused(cli)


def test_another_build_reuses_nothing(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "dmtool")
    monkeypatch.setattr("dmtool.engine.checkpoint.Checkpoint.clear", lambda _: None)
    options = Options(checkpoint=str(tmp_path / "work"))
    for build, notice_count in (("first", 0), ("second", 0), ("first", 1)):
        monkeypatch.setattr("dmtool.engine.checkpoint.pieces.build_name", lambda build=build: build)
        kmeans.fit(FIXTURES / "points.csv", 3, options)
        assert len(caplog.messages) == notice_count


def test_damaged_pieces_are_done_again_and_the_users_files_stay(cli, corpus):
    command = ["lsh", corpus / "plain.jsonl"]
    expected = cli(*command)
    cli.write("work/notes.txt", "mine")
    cli.write("work/dmtool-log.result", "mine")
    kill(cli, *command)
    flipped, cut, zeroed, swapped, *_, last = [path for path in pieces(cli) if "log" not in path.name]
    content = bytearray(flipped.read_bytes())
    assert content.startswith(b'{"work"')
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    cut.write_bytes(cut.read_bytes()[:100])
    zeroed.write_bytes(bytes(4))
    swapped.write_bytes(last.read_bytes())

    assert cli(*command, *KEPT) == expected
    ((had, total),) = reused(cli)
    assert had == total - 4
    assert sorted(os.listdir(cli.folder / "work")) == ["dmtool-log.result", "notes.txt"]


def test_complete_shards_are_not_written_again(cli, corpus):
    command = ["lsh", corpus / "shards", "--emit", "unique"]
    cli(*command, "-o", "expected/")
    kill(cli, *command, "-o", "clean/")
    damaged, *intact = pieces(cli, "file")
    assert len(intact) == 7
    inodes = {path.stat().st_ino for path in intact}
    damaged.write_bytes(b"x" * damaged.stat().st_size)

    cli(*command, "-o", "clean/", *KEPT)
    written = sorted((cli.folder / "clean").iterdir())
    assert inodes < {path.stat().st_ino for path in written}
    assert [path.read_bytes() for path in written] == [
        path.read_bytes() for path in sorted((cli.folder / "expected").iterdir())
    ]


def test_a_failed_run_keeps_its_work_and_an_unmet_requirement_does_not(cli):
    cli("lsh", FIXTURES / "videos.txt", "-o", "/dev/full", *KEPT, status=3)
    assert pieces(cli)
    cli("lsh", FIXTURES / "videos.txt", "--require", "pairs==0", *KEPT, status=1)
    assert not pieces(cli)


def test_a_folder_that_cannot_serve_is_refused(cli, corpus):
    cli.write("file", "")
    videos = FIXTURES / "videos.txt"
    assert "cannot make this folder" in cli.refusal("lsh", videos, "--checkpoint", "file")
    assert "must be local" in cli.refusal("lsh", videos, "--checkpoint", "s3://bucket/work")
    assert "lies in the input" in cli.refusal(
        "lsh", corpus / "shards", "--checkpoint", corpus / "shards/work"
    )
    assert "only shards" in cli.refusal(
        "lsh", videos, "--emit", "unique", "-o", "a/", "--checkpoint", "a/work"
    )


def test_python_writes_a_folder_of_shards(tmp_path, corpus):
    options = Options(checkpoint=str(tmp_path / "work"))
    lsh.search(corpus / "shards", options=options, emit="unique", output=f"{tmp_path}/clean/")
    assert sorted(os.listdir(tmp_path / "clean")) == sorted(os.listdir(corpus / "shards"))
    assert not os.listdir(tmp_path / "work")
