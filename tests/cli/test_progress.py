"""A long run says how far it has come, even where there is no terminal."""

import re
import subprocess
import sys

import pytest

from dmtool.cli.phases import Phase
from dmtool.store.locks import holding_lock
from tests.generate import write_corpus
from tests.support import FIXTURES

IMPATIENT = "from dmtool.cli import app, progress_log; progress_log.SECONDS_BETWEEN_LINES = 0.005; app.main()"


@pytest.mark.parametrize(
    ("phase", "seconds", "words"),
    [
        (Phase("", 64, 16, 30_000, 0), 60, "16 of 64 steps, 30,000 records, 500 a second, 3:00 left"),
        (Phase("", 1000, 5, 0, 0), 30, "5 of 1,000 steps, 0.17 a second, 1:39:30 left"),
        (Phase("", None, 12, 0, 0), 6, "step 12, 2 a second"),
        (Phase("", 3, 0, 0, 0), 61, "1:01 so far"),
    ],
)
def test_a_phase_in_words(phase, seconds, words):
    assert phase.describe(seconds) == words


def test_lines_of_progress_reach_a_log_unless_the_run_is_quiet(cli):
    write_corpus(cli.folder / "corpus.jsonl", count=16_000)

    def log_of(*flags):
        command = [sys.executable, "-c", IMPATIENT, "lsh", "corpus.jsonl", "--workers", "1", *flags]
        return subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True).stderr

    line = r"^dmtool: \[\d+:\d\d\] Signing: \d+ of \d+ steps, [\d,]+ records, [\d,]+ a second, \d+:\d\d left$"
    assert re.search(line, log_of(), re.MULTILINE)
    assert log_of("--quiet") == ""


def test_a_run_that_waits_for_a_lock_says_so(cli):
    with holding_lock(str(cli.write("index/.lock", "")), "index"):
        process = cli.start("lsh", FIXTURES / "videos.txt", "--index", "index", "--update")
        assert (
            process.stderr.readline() == b"dmtool: Waiting for another run, which holds the lock on index.\n"
        )
    cli.wait(process)
