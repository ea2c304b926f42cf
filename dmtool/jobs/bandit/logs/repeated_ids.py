"""Tells apart the events of a log without times whose ids name visitors, and not requests."""

from dataclasses import replace

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Strings
from dmtool.io.scan import Scan, record_places
from dmtool.jobs.bandit.logs.events import NO_ID
from dmtool.jobs.bandit.logs.feedback import StoredEventBatch
from dmtool.kernels.hashing import combine


def with_repeats_numbered(scanned: Scan[StoredEventBatch]) -> list[StoredEventBatch]:
    """Return the batches, with a new id for each event whose id an earlier one in its file has.

    A policy takes a repeated id for a correction of one request. But a request shows only one article, so if any id
    comes with two, the ids are no requests', and each row of a file is an event. An id's first row keeps it, and the
    later ones are numbered, so a file that has grown gives its old rows the same ids.

    A serving log is left as it is, since there a retried request may get another article.
    """
    batches = scanned.parts
    is_serving_log = any(batch.n_waiting or batch.n_feedback for batch in batches)
    if is_serving_log or all(batch.ids is None for batch in batches):
        return batches

    ids = np.concatenate(list(map(_untimed_ids, batches)))
    places = np.flatnonzero(ids != NO_ID)
    if not _has_id_with_two_arms(ids[places], np.concatenate(list(map(_arm_hashes, batches)))[places]):
        return batches

    file_starts = [records_before for _, records_before in scanned.files]
    files = np.searchsorted(file_starts, record_places(places, np.array(scanned.dropped, int)), "right")
    repeat_numbers = np.zeros(len(ids), np.uint64)
    repeat_numbers[places] = _earlier_equals(ids[places], files)

    renamed = []
    for batch, start in zip(batches, offsets_of([batch.n_events for batch in batches]), strict=False):
        numbers = repeat_numbers[start : start + batch.n_events]
        if batch.ids is not None and numbers.any():
            numbered_ids = batch.ids.load().copy()
            combine(numbered_ids, numbers)
            (stored,) = scanned.engine.scratch.store(np.where(numbers > 0, numbered_ids, batch.ids.load()))
            batch = replace(batch, ids=stored)
        renamed.append(batch)
    return renamed


def _untimed_ids(batch: StoredEventBatch) -> Array:
    """Return each event's id if it has no time, and else NO_ID."""
    if batch.ids is None:
        return np.full(batch.n_events, NO_ID, np.uint64)
    return np.where(np.isfinite(batch.events["times"].load()), np.uint64(NO_ID), batch.ids.load())


def _arm_hashes(batch: StoredEventBatch) -> Array:
    """Return the hash of each event's shown article. A batch's numbers for them mean nothing in another batch."""
    return Strings.of(batch.header.arms).hashes()[batch.events["shown"].load()]


def _has_id_with_two_arms(ids: Array, arms: Array) -> bool:
    order = ids.argsort()
    return bool(((np.diff(ids[order]) == 0) & (np.diff(arms[order]) != 0)).any())


def _earlier_equals(ids: Array, files: Array) -> Array:
    """Count, for each event, the earlier ones of its file that have its id. The files are in ascending order."""
    order = ids.argsort(kind="stable")
    starts_a_run = np.ones(len(ids), bool)
    starts_a_run[1:] = (ids[order][1:] != ids[order][:-1]) | (np.diff(files[order]) != 0)
    positions = np.arange(len(ids))
    counts = np.empty(len(ids), np.uint64)
    counts[order] = positions - np.maximum.accumulate(np.where(starts_a_run, positions, 0))
    return counts
