"""How many CPUs this process may really use."""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quota of each control group above this process, which os.cpu_count() ignores."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        # Version 1 may mount cpuacct,cpu as cpu,cpuacct, or as cpu.
        mounts = {controllers, *["cpu,cpuacct", "cpuacct,cpu", "cpu"] * ("cpu" in controllers.split(","))}
        for mount, level in itertools.product(mounts, (group, *group.parents)):
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                if quota > 0:
                    yield quota / period
