"""Mapped arrays, and the descriptors that the engine holds."""

import os
import sys
from functools import partial

import numpy as np
import psutil
import pytest

from dmtool.engine.start import start_engine
from dmtool.errors import InputError
from tests.engine import tasks
from tests.support import eventually


def descriptors():
    return psutil.Process().num_fds()


def test_mapped_arrays_hold_no_descriptor(inline):
    before = descriptors()
    arrays = [inline.scratch.store_object(np.full(3, number)).load() for number in range(600)]
    assert descriptors() <= before
    assert [array[2] for array in arrays] == list(range(600))


def test_each_kind_of_mapping_treats_writes_as_it_promises(inline):
    stored = inline.scratch.allocate((3000,), np.int64)[1001:]
    read = stored.load()
    with pytest.raises(ValueError, match="read-only"):
        read[0] = 1
    stored.load_private()[0] = 2
    stored.load(writable=True)[1] = 3
    assert read[:3].tolist() == [0, 3, 0]
    assert stored[:0].load_private().flags.writeable
    assert not stored[:0].load().flags.writeable


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's mappings")
def test_a_mapping_lasts_exactly_as_long_as_its_views(inline):
    def is_mapped():
        return any(stored.path in mapping.path for mapping in psutil.Process().memory_maps())

    (stored,) = inline.scratch.store(np.arange(5000))
    view = stored.load()[4000:]
    stored.discard()
    assert is_mapped()
    assert view[0] == 4000
    del view
    assert not is_mapped()


def test_a_file_that_was_cut_short_is_not_mapped(inline):
    (stored,) = inline.scratch.store(np.arange(5000))
    os.truncate(stored.path, 100)
    with pytest.raises(ValueError, match="shorter than it was"):
        stored.load()


@pytest.mark.slow
def test_closed_pools_leave_no_descriptors():
    before = descriptors()
    for _ in range(10):
        with start_engine(8) as engine:
            engine.run(tasks.own_pid, range(8))
    # A worker that is killed just as it answers leaves one pool's queues behind, which are six descriptors.
    eventually(lambda: descriptors() <= before + 12)


@pytest.mark.slow
def test_sixty_four_workers_can_be_replaced(tmp_path):
    with start_engine(64) as engine:
        assert list(engine.map(partial(tasks.die_once, tmp_path), range(3))) == [0, 1, 2]


def test_more_workers_than_descriptors_allow_are_refused():
    with pytest.raises(InputError, match=r"allows 96.*ulimit -n"), start_engine(97):
        pass


def test_more_small_objects_can_be_held_than_a_process_may_have_mappings(inline):
    values = [np.arange(3), {"long": np.arange(10_000)}, "text"]
    small, large, text = inline.scratch.store_objects(values)
    assert np.array_equal(large.load()["long"], np.arange(10_000))
    assert text.load() == "text"
    held = [small.load() for _ in range(70_000)]
    assert held[-1].tolist() == [0, 1, 2]
    assert not held[-1].flags.writeable
