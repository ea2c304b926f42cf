"""The pool under real kills."""

import multiprocessing
import os
import signal
from functools import partial

import psutil
import pytest

from dmtool.engine.cpus import usable_cpus
from dmtool.engine.start import start_engine
from dmtool.errors import RunError
from tests.engine import tasks


@pytest.fixture
def pool():
    with start_engine(2) as engine:
        yield engine
    # A thread of the Pool may have reaped a worker and not yet said so, so the system is asked.
    assert not [child for child in multiprocessing.active_children() if psutil.pid_exists(child.pid)]


def test_one_task_starts_no_pool_and_several_do(pool):
    assert list(pool.map(tasks.own_pid, [0])) == [os.getpid()]
    assert os.getpid() not in pool.map(tasks.own_pid, range(4))


def test_killed_tasks_run_again(pool, tmp_path):
    assert list(pool.map(partial(tasks.die_once, tmp_path), range(14))) == list(range(14))
    assert len(list(tmp_path.iterdir())) == 7


def test_a_task_that_keeps_killing_ends_the_run(pool):
    with pytest.raises(RunError, match=r"killed its worker 3 times \(signal 9"):
        list(pool.map(tasks.always_die_at_three, range(9)))


def test_idle_workers_may_die_holding_the_queue_lock(pool):
    for _ in range(4):
        for pid in set(pool.map(tasks.own_pid, range(6))):
            os.kill(pid, signal.SIGKILL)
    assert list(pool.map(tasks.square_slowly, range(4))) == [0, 1, 4, 9]


def test_a_worker_may_die_while_sending_its_result(pool):
    for number, result in enumerate(pool.map(tasks.large_result, range(24))):
        assert result[-1] == number
        if number % 10 == 0:
            os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            2,
        ),
        (
            "3:cpuacct,cpu:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_container_quota_limits_the_workers(tmp_path, monkeypatch, membership, files, quota):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == quota


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_result_that_does_not_fit_in_memory_ends_the_run():
    with pytest.raises(MemoryError), start_engine(2) as engine:
        engine.run(tasks.too_large_to_receive, range(3))
