"""A real Dask scheduler and its workers, on 127.0.0.1 and with no dashboard."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support import ROOT, eventually


class Cluster:
    def __init__(self, folder, workers=2, protocol="tcp", env=None):
        self.folder, self.workers, self.protocol, self.processes = folder, workers, protocol, []
        self.env = {**os.environ, "NUMBA_BOUNDSCHECK": "0", "PYTHONPATH": str(ROOT), **(env or {})}

    def __enter__(self):
        found, log = self.folder / "scheduler.json", self.folder / "log"
        shared = [
            "--host",
            "127.0.0.1",
            "--protocol",
            self.protocol,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", found, *shared)
        self.address = json.loads(
            eventually(lambda: found.exists() and found.read_text().endswith("}") and found.read_text())
        )["address"]
        for _ in range(self.workers):
            self._start(
                "worker",
                self.address,
                "--nthreads",
                "1",
                "--memory-limit",
                "0",
                "--local-directory",
                self.folder,
                *shared,
            )
        eventually(lambda: log.read_text().count("Starting worker compute stream") >= self.workers)
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, *arguments):
        with open(self.folder / "log", "a") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments)]
            self.processes.append(
                subprocess.Popen(
                    command, cwd=self.folder, env=self.env, stdout=log, stderr=log, start_new_session=True
                )
            )
        return self.processes[-1]
