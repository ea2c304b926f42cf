"""What every back end must do."""

import itertools
import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.engine.shuffle import shuffle, sort_runs, spill
from dmtool.engine.start import start_engine
from dmtool.errors import InputError
from tests.engine import tasks


@pytest.fixture(params=["inline", "fork", "spawn", "beside threads", "dask"])
def engine(request, monkeypatch):
    if request.param == "beside threads":
        monkeypatch.setattr("dmtool.engine.pool._are_threads_trusted", False)
        monkeypatch.setattr("threading.active_count", lambda: 2)
    else:
        monkeypatch.setenv("DMTOOL_START_METHOD", request.param)
    scheduler = request.getfixturevalue("cluster").address if request.param == "dask" else None
    with start_engine(1 if request.param == "inline" else 2, scheduler=scheduler) as engine:
        yield engine
    assert not os.path.exists(engine.scratch.folder)


def test_results_come_in_task_order(engine):
    for count in (0, 1, 30):
        assert list(engine.map(tasks.square_slowly, range(count))) == [n * n for n in range(count)]


def test_only_a_few_tasks_are_drawn_ahead(engine):
    endless = itertools.count()
    assert list(itertools.islice(engine.map(tasks.square_slowly, endless), 3)) == [0, 1, 4]
    assert next(endless) < 20


def test_a_task_error_reaches_the_caller_and_the_engine_goes_on(engine):
    with pytest.raises(InputError, match="three"):
        list(engine.map(tasks.refuse_three, range(9)))
    assert list(engine.map(tasks.refuse_three, range(3))) == [0, 1, 2]


def test_a_task_may_time_out(engine):
    with pytest.raises(TimeoutError):
        engine.run(tasks.time_out, range(3))


def test_a_long_map_gives_every_result_before_an_error(engine):
    given = [0, 1, 2] * 41
    results = engine.map(tasks.refuse_three, [*given, 3, *given])
    assert list(itertools.islice(results, len(given))) == given
    with pytest.raises(InputError, match="three"):
        next(results)


def test_one_map_can_feed_another(engine):
    squares = engine.map(tasks.square_slowly, range(20))
    assert list(engine.map(tasks.square_slowly, squares)) == [n**4 for n in range(20)]


def test_stored_blocks_serve_many_passes(engine):
    blocks = list(engine.map(partial(tasks.store_range, engine.scratch), [0, 10, 1000]))
    for scale in (1, 2, 3):
        assert list(engine.map(partial(tasks.scaled_sum, scale), blocks)) == [0, 45 * scale, 499500 * scale]


@pytest.mark.parametrize(("per_reducer", "fan_in"), [(50, 256), (10**6, 256), (50, 2), (200, 3)])
def test_shuffle_groups_rows_by_key(engine, monkeypatch, per_reducer, fan_in):
    monkeypatch.setattr("dmtool.engine.shuffle.TASK_RECORDS", (per_reducer, per_reducer))
    monkeypatch.setattr("dmtool.engine.shuffle.FAN_IN", fan_in)
    rng = np.random.default_rng(0)
    choices = np.append(rng.integers(2**64, size=300, dtype=np.uint64), np.array([0, 2**64 - 1], np.uint64))
    blocks = [rng.choice(choices, size) for size in (700, 0, 1, 64, 5, 130, 33)]
    expected = defaultdict(list)
    for row, key in enumerate(np.concatenate(blocks)):
        expected[key].append(row)
    runs = [spill(engine.scratch, keys, np.arange(len(keys)), len(keys)) for keys in blocks]
    found = itertools.chain.from_iterable(shuffle(engine, runs, tasks.groups))
    assert sorted(found) == sorted(rows for rows in expected.values() if len(rows) > 1)


def test_a_named_phase_reports_progress(engine):
    events = []

    @contextmanager
    def progress(phase, total):
        events.append((phase, total))
        yield lambda: events.append("step")

    engine.progress = progress
    list(engine.map(tasks.square_slowly, range(2), "Squaring"))
    assert events == [("Squaring", 2), "step", "step"]


@pytest.mark.parametrize("count", [1, 2, 7, 64, 333])
@pytest.mark.slow
def test_reduce_gives_the_same_bits_with_any_number_of_workers(engine, monkeypatch, count):
    values = list(
        np.random.default_rng(count).normal(size=(count, 3)) * 10.0 ** np.arange(count)[:, None].clip(0, 9)
    )
    expected = tasks.pairwise_sum(values)
    monkeypatch.setattr("dmtool.engine.base.COPY_BYTES", 1000)
    for calls in (1, 4, 100):  # The tree is cut by the number of calls that the workers can hold.
        monkeypatch.setattr("dmtool.engine.base.TASKS_IN_FLIGHT_PER_WORKER", calls)
        assert engine.reduce(np.copy, np.add, values).tobytes() == expected.tobytes()


def test_concatenate(engine, monkeypatch):
    monkeypatch.setattr("dmtool.engine.base.COPY_BYTES", 100)
    arrays = [np.arange(2 * size).reshape(-1, 2) for size in (0, 40, 1, 0, 7, 100, 0)]
    joined = engine.concatenate(engine.scratch.store(*arrays), np.int32, padding=1).load()
    assert joined.tolist() == [*np.concatenate(arrays).tolist(), [0, 0]]


def test_a_write_waits_for_another_process_lock_on_its_range(inline):
    stored = inline.scratch.allocate((4,), np.uint8)
    script = (
        "import os, sys; os.lockf(os.open(sys.argv[1], os.O_RDWR), os.F_LOCK, 2); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, stored.path], **pipes) as holder:
        holder.stdout.readline()
        stored[2:].write(np.array([3, 4]))
        writer = threading.Thread(target=stored[:2].write, args=(np.array([1, 2]),))
        writer.start()
        writer.join(0.2)
        assert stored.load().tolist() == [0, 0, 3, 4]
        holder.communicate(b"\n")
    writer.join()
    assert stored.load().tolist() == [1, 2, 3, 4]


def test_only_one_large_item_is_held_at_a_time(inline):
    with (
        inline.scratch.memory_lock(is_large=True),
        inline.scratch.memory_lock(is_large=False),
        pytest.raises(TimeoutError),
    ):
        inline.scratch.memory_lock(is_large=True).acquire(timeout=0)


@given(st.lists(st.lists(st.integers(0, 2**40 - 1), max_size=9), max_size=12))
def test_sorted_runs_keep_their_keys_and_number_their_rows(inline, monkeypatch, lists):
    monkeypatch.setattr("dmtool.engine.shuffle.FAN_IN", 3)
    monkeypatch.setattr("dmtool.engine.shuffle.TASK_RECORDS", (4, 4))
    runs = [
        spill(inline.scratch, np.array(keys, np.uint64) << np.uint64(24), np.arange(len(keys)), len(keys))
        for keys in lists
    ]
    found = [(record >> 24, record % 2**24) for record in sort_runs(inline, runs).records.load().tolist()]
    assert found == sorted((key, row) for row, key in enumerate(key for keys in lists for key in keys))


@pytest.mark.parametrize("size", [10, 1_000_000])
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_bound_argument_reaches_every_task_as_it_is_and_is_then_freed(engine, size, is_writable):
    values = np.arange(size) * 3
    values.flags.writeable = is_writable
    results = list(engine.map(partial(tasks.describe_shared, values), range(10)))
    assert results == [(3 * place, is_writable) for place in range(10)]
    assert sum(file.stat().st_size for file in os.scandir(engine.scratch.folder)) < 1000


def test_a_large_argument_is_written_once_and_freed_when_a_map_is_abandoned(engine):
    values = np.arange(1_000_000)
    results = engine.map(partial(tasks.describe_shared, values), range(100))
    next(results)
    files = list(os.scandir(engine.scratch.folder))
    large = [file.path for file in files if file.stat().st_size >= values.nbytes]
    assert len(large) == (0 if engine.workers == 1 else 1)
    results.close()
    assert not any(map(os.path.exists, large))
