"""How many CPUs this process may really use. In a container, that can be far fewer than the machine has."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

# Version 1 of Linux's control groups may mount its CPU controller under any of these names.
_VERSION_1_MOUNTS = ("cpu,cpuacct", "cpuacct,cpu", "cpu")


def usable_cpus(root: Path = Path("/")) -> int:
    """Return the number of CPUs that this process may run on, lowered to any quota of its control groups.

    Args:
        root: The folder in which /proc and /sys lie.
    """
    cpus = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cpus = len(os.sched_getaffinity(0))
    for quota in _known_quotas(root):
        cpus = min(cpus, math.ceil(quota))
    return cpus


@functools.cache
def _known_quotas(root: Path) -> list[float]:
    """Read the quotas only once, since that takes as long as a small call of the API."""
    return list(_quotas(root))


def _quotas(root: Path) -> Iterator[float]:
    """Yield the quota, in CPUs, of each control group that this process is in, and of each group above those."""
    memberships = root / "proc/self/cgroup"
    if not memberships.exists():
        return
    for line in memberships.read_text().splitlines():
        _, controllers, group_name = line.split(":", 2)
        is_version_2 = not controllers
        file_names = ["cpu.max"] if is_version_2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        # Version 1 has a subfolder named after the controllers. In version 2 that name is empty, so there is none.
        mounts = {controllers}
        if "cpu" in controllers.split(","):
            mounts.update(_VERSION_1_MOUNTS)
        group = Path(group_name.lstrip("/"))
        for mount in mounts:
            for level in (group, *group.parents):
                quota = _read_quota(root / "sys/fs/cgroup" / mount / level, file_names)
                if quota is not None:
                    yield quota


def _read_quota(folder: Path, file_names: list[str]) -> float | None:
    """Return a group's quota in CPUs, or None if it has none. Between them, the files hold a time and a period."""
    try:
        text = " ".join((folder / name).read_text() for name in file_names)
        allowed_time, period = map(int, text.split())
    except (OSError, ValueError):  # There is no such file, or the time is "max".
        return None
    return allowed_time / period if allowed_time > 0 else None
