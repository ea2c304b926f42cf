"""Races, leaks and damage that must cost the user nothing."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from dmtool.api import InputError, Options, lsh, open_session, svm
from dmtool.errors import without_secrets
from dmtool.features.read import Examples, read_dataset
from tests.support import FIXTURES, eventually

CORPUS = '{"text": "owl"}\n{"text": "owl"}\n'


def test_updates_in_place_queue(cli):
    cli("bandit", "simulate", "--events", 100, "-o", "feedback.jsonl")
    cli("bandit", "replay", "feedback.jsonl", "-o", "m.npz")

    def events():
        return json.loads(str(np.load(cli.folder / "m.npz")["about"]))["events"]

    before = events()
    updates = [cli.start("bandit", "update", "m.npz", "feedback.jsonl", "-o", "m.npz") for _ in range(4)]
    for update in updates:
        update.communicate()
    assert [update.returncode for update in updates] == [0] * 4 and events() == before + 400


@pytest.mark.parametrize("name", ["c/a.jsonl", "c/*.jsonl", "c"])
def test_a_file_url_is_not_written_over(cli, name):
    corpus = cli.write("c/a.jsonl", CORPUS)
    assert "also an input" in cli.refusal("lsh", f"file://{cli.folder}/{name}", "-o", corpus)
    assert corpus.read_text() == CORPUS


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:p@ss@host/a.gz?sig=x&t=1:2: no such file", "https://host/a.gz: no such file"),
        ("HTTP://ann:pw@host/a?token, line 1", "HTTP://host/a, line 1"),
        ("http://host/a?name=a b&sig=x: no such file", "http://host/a: no such file"),
        ("s3://data/rows.np?, line 1", "s3://data/rows.np?, line 1"),
        ("'ftp://ann:pw@host/a' and http://host/b?k=v", "'ftp://host/a' and http://host/b"),
    ],
)
def test_secrets_are_taken_from_urls(text, shown):
    assert without_secrets(text) == shown == str(InputError(text))


def test_an_input_that_is_replaced_is_named(tmp_path):
    path, other = tmp_path / "c.jsonl", tmp_path / "other"
    path.write_text(CORPUS)
    other.write_text(CORPUS.replace("owl", "fox"))

    @contextmanager
    def replace_after_first_phase(phase, total):
        yield lambda records=0: None
        if other.exists():
            other.replace(path)

    session = open_session(Options(workers=1), progress=replace_after_first_phase)
    with session as running, pytest.raises(InputError, match="the input changed"):
        lsh.search(path, emit="clusters", session=running)


def test_an_array_that_is_cut_short_is_named(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.arange(9000.0)[:, None])
    with pytest.raises(InputError, match="the input changed"), open_session(Options(workers=1)) as session:
        dataset = read_dataset(session.engine, Examples([str(path)], session.options))
        os.truncate(path, 200)
        dataset.matrix.load()


def test_a_log_may_grow(tmp_path):
    (path := tmp_path / "c.jsonl").write_text(CORPUS)
    with open_session(Options(workers=1)) as session, path.open("a") as file:
        result = lsh.search(path, emit="clusters", session=session)
        print(CORPUS, file=file, flush=True)
        assert result.outcome.figures["kept"] == 1


def test_bad_test_rows_are_found_before_training(monkeypatch, tmp_path):
    monkeypatch.setattr("dmtool.jobs.svm.run.train", lambda _: pytest.fail("it trained"))
    (tmp_path / "test.csv").write_text("a,1\nb,2\n")
    with pytest.raises(InputError, match="dimensions"), open_session(Options(workers=1)) as session:
        svm.train(FIXTURES / "train.txt", test=tmp_path / "test.csv", session=session)


def test_an_open_descriptor_is_appended_to(cli):
    log = cli.write("log", "before\n")
    with log.open("a") as file:
        cli("lsh", cli.write("c.jsonl", CORPUS), "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
    assert log.read_text() == "before\n0\t1\t1.0\n"


def test_a_private_output_stays_private(cli):
    build = "imtrends", "build", FIXTURES / "crawl.warc.gz", "-o", "trends", "--summary", "summary.json"
    cli(*build)
    owner = 1234 if os.getuid() == 0 else os.getuid()

    def files():
        return [
            path
            for path in (cli.folder / "summary.json", *(cli.folder / "trends").rglob("*"))
            if path.is_file()
        ]

    for path in files():
        path.chmod(0o600)
        os.chown(path, owner, -1)
    cli(*build, "--method", "exact")
    assert {(stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) for path in files()} == {(0o600, owner)}


def test_the_next_run_sweeps_up_after_a_killed_one_and_spares_a_live_one(cli):
    def leftovers():
        return {*cli.scratch.glob("dmtool-*"), *cli.folder.glob(".dmtool-*")} - mine

    mine = {cli.write(".dmtool-notes", ""), cli.write(".scratch/dmtool-notes", "")}
    live = cli.start("lsh", "-", "--workers", 1, "-o", "live.tsv")
    kept = eventually(
        lambda: len(found := leftovers()) == 2 and "new" not in str([p.name for p in found]) and found
    )
    killed = cli.start("lsh", "-", "--workers", 1, "-o", "killed.tsv")
    eventually(lambda: len(found := leftovers()) == 4 and "new" not in str([p.name for p in found]))
    killed.kill()
    killed.communicate()
    cli.start("lsh", cli.write("c.jsonl", CORPUS), "-o", "next.tsv").communicate()
    assert leftovers() == kept
    live.communicate(CORPUS.encode())
    assert (cli.folder / "live.tsv").read_text() == "0\t1\t1.0\n"
    assert not leftovers() and all(path.exists() for path in mine)


ENDLESS_KERNEL = """
import numba
from dmtool.cli.exits import exit_statuses
from dmtool.engine.start import start_engine

@numba.njit("u8(u8)", nogil=True)
def endless(state):
    while state:
        state ^= state << numba.uint64(13)
        state ^= state >> numba.uint64(7)
    return state

with exit_statuses(), start_engine(1):
    print(flush=True)
    endless(1)
"""


def test_ctrl_c_does_not_wait_for_a_kernel(cli):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS_KERNEL], env=cli.env, stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130 and not list(cli.scratch.iterdir())
        finally:
            process.kill()


def test_a_usage_error_shows_no_secret(cli):
    assert "hunter2" not in cli.refusal(
        "imtrends", "search", "a", "b", "http://ann:hunter2@host/c?sig=hunter2"
    )


def test_a_picture_or_a_document_in_a_folder_is_not_written_over(cli):
    cli.write("crawl/photo.jpg", (FIXTURES / "photo.jpg").read_bytes())
    assert "also an input" in cli.refusal("imtrends", "hash", "crawl", "-o", "crawl/photo.jpg")
    assert "also an input" in cli.refusal(
        "imtrends", "build", "crawl", "-o", "t", "--summary", "crawl/photo.jpg"
    )
    for _ in range(2):
        cli("imtrends", "hash", "crawl", "-o", "crawl/hashes.parquet")
    for name in ("a.txt", "README.md"):
        cli.write(f"docs/{name}", "Some words.")
    assert "also an input" in cli.refusal("lsh", "docs", "-o", "docs/README.md")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("kmeans fit - -k 2 -o centres.xlsx", "cannot be .xlsx"),
        ("svm train - --weights weights.npy -o model.npz", "cannot be .npy"),
        ("bandit replay - --policy bad.py", "bad.py, line 1: SyntaxError"),
        ("lsh - --truth bad.py", "expected two ids"),
    ],
)
def test_bad_arguments_are_refused_before_any_input_arrives(cli, command, cause):
    cli.write("bad.py", "1 2 3 4\n" * 20)
    process = cli.start(*command.split())
    assert process.wait(120) == 2 and cause in process.communicate()[1].decode()


def test_a_read_only_page_is_not_replaced(cli):
    build = "imtrends", "build", FIXTURES / "photo.jpg", "-o", "trends"
    cli(*build)
    (cli.folder / "trends/index.html").chmod(0o444)
    assert "read-only" in cli.refusal(*build)


CUT_WHILE_MAPPED = """
import os
import numpy as np
from dmtool.cli.exits import exit_statuses
from dmtool.cli.flags import CommonFlags
from dmtool.cli.run import Run
from dmtool.features.read import Examples, read_dataset
from dmtool.options import Options

np.save("rows.npy", np.arange(90000.0)[:, None])
with exit_statuses(), Run("", CommonFlags(output="out.tsv"), Options(workers=1)) as run:
    session = run.start(["rows.npy"], [])
    rows = read_dataset(session.engine, Examples(["rows.npy"], session.options)).matrix.load()
    os.truncate("rows.npy", 200)
    rows.sum()
"""


def test_an_array_that_is_cut_while_mapped_is_named(cli):
    cli.write("cut.py", CUT_WHILE_MAPPED)
    cli.env["PYTHONPATH"] += os.pathsep + str(cli.folder)
    assert "rows.npy: the input changed" in cli.refusal(module="cut")
