"""A Dask cluster on several hosts, which are network namespaces that this makes and removes. It needs root.

Each host has an address on one private bridge. The client's working folder and every host's temporary folder are hidden
from the others, so they share only the program, the inputs and the scratch folder.
"""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

from tests.support import eventually

ADDRESSES = {"scheduler": "10.77.0.1", "client": "10.77.0.2", "worker1": "10.77.0.3", "worker2": "10.77.0.4"}
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Hosts(ExitStack):
    def __init__(self, private_folder, log, env):
        super().__init__()
        self.private_folder, self.log, self.env = private_folder, log, env
        self.processes = {}
        self._prefix = f"dmtool-{os.getpid()}"

    def connect(self):
        switch = self._add_namespace("switch")
        ip("-n", switch, "link", "add", "bridge", "type", "bridge")
        ip("-n", switch, "link", "set", "bridge", "up")
        for host, address in ADDRESSES.items():
            namespace = self._add_namespace(host)
            ip("-n", switch, "link", "add", host, "type", "veth", "peer", "name", "eth0", "netns", namespace)
            ip("-n", switch, "link", "set", host, "master", "bridge", "up")
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
            ip("-n", namespace, "link", "set", "eth0", "up")
            ip("-n", namespace, "link", "set", "lo", "up")

    def start_cluster(self):
        self._start_dask("scheduler", "scheduler")
        for host in ("worker1", "worker2"):
            self._start_dask(host, "worker", SCHEDULER, "--nthreads", "1", "--memory-limit", "0")
        eventually(lambda: self.log.read_text().count("Starting worker compute stream") >= 2)

    def on(self, host):
        """The start of a command that runs on this host."""
        return ["ip", "netns", "exec", f"{self._prefix}-{host}"]

    def cut_off(self, host):
        """Cut a host's link. Its scratch folder would lie behind that link too, so its tasks stand still."""
        ip("-n", f"{self._prefix}-switch", "link", "set", host, "down")
        os.killpg(self.processes[host].pid, signal.SIGSTOP)

    def reconnect(self, host):
        ip("-n", f"{self._prefix}-switch", "link", "set", host, "up")
        os.killpg(self.processes[host].pid, signal.SIGCONT)

    def _add_namespace(self, host):
        namespace = f"{self._prefix}-{host}"
        ip("netns", "add", namespace)
        self.callback(ip, "netns", "delete", namespace)
        return namespace

    def _start_dask(self, host, *arguments):
        dask = [sys.executable, "-m", "dask", *arguments, "--host", ADDRESSES[host], "--no-dashboard"]
        dask += ["--dashboard-address", "127.0.0.1:0"]
        # `ip netns exec` gives the process mounts of its own, so only it sees this empty folder.
        private = shlex.quote(str(self.private_folder))
        script = f"mount -t tmpfs none {private} && cd {private} && exec {shlex.join(dask)}"
        env = self.env | {"TMPDIR": str(self.private_folder)}
        with open(self.log, "a") as log:
            process = subprocess.Popen(
                [*self.on(host), "sh", "-c", script], env=env, stdout=log, stderr=log, start_new_session=True
            )
        self.processes[host] = process
        self.callback(self._stop, process)

    @staticmethod
    def _stop(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
