"""Runs the real command, and watches its processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.forking import run_forked

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
SHARED = ROOT.parent / "shared" / "data"
PIPE_BYTES = 4096
MINILM = "Xenova/all-MiniLM-L6-v2"


class Cli:
    """Runs dmtool in a folder of its own, and checks that no run leaves scratch files or a traceback."""

    def __init__(self, folder):
        self.folder = folder
        self.scratch = folder / ".scratch"
        self.scratch.mkdir()
        self.env = {
            **os.environ,
            "TMPDIR": str(self.scratch),
            "NUMBA_BOUNDSCHECK": "0",
            "PYTHONPATH": str(ROOT),
        }
        self._usual_env = dict(self.env)

    def start(self, *arguments, module="dmtool", **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return psutil.Popen(command, cwd=self.folder, env=self.env, start_new_session=True, **pipes | options)

    def wait(self, process, status=0, stdin=None):
        printed = process.communicate(stdin, timeout=600)
        return self._checked(status, process.returncode, *printed)

    def _checked(self, wanted, status, stdout, stderr):
        self.stderr = (stderr or b"").decode()
        assert "Traceback" not in self.stderr, self.stderr
        assert status == wanted, self.stderr
        assert not list(self.scratch.glob("dmtool-*"))
        assert not list(self.folder.rglob(".dmtool-*"))
        return (stdout or b"").decode()

    def __call__(self, *arguments, status=0, stdin=b"", **options):
        """Any option, even `module`, or any change to `env` gets a new interpreter."""
        if (
            sys.platform == "linux"
            and not options
            and self.env == self._usual_env
            and len(stdin or b"") <= PIPE_BYTES
        ):
            return self._checked(status, *run_forked(arguments, self.folder, self.env, stdin or b""))
        return self.wait(self.start(*arguments, **options), status, stdin)

    def rows(self, *arguments, **options):
        return [line.split("\t") for line in self(*arguments, **options).splitlines()]

    def summary(self, *arguments, **options):
        self.stdout = self(*arguments, "--summary", "summary.json", **options)
        return json.loads((self.folder / "summary.json").read_text())

    def refusal(self, *arguments, **options):
        self(*arguments, status=2, **options)
        return self.stderr

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def rows_of(records, engine):
    tables = (
        [column.tolist() for column in table.values() if column is not None]
        for table in records.tables(engine)
    )
    return [row for columns in tables for row in zip(*columns, strict=True)]
