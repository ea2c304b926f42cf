"""Gives an array to a cheap model where it lies. Copying it to scratch for the workers would take far longer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.engine.blas import one_blas_thread
from dmtool.engine.cpus import usable_cpus
from dmtool.errors import InputError
from dmtool.features.pipeline import Pipeline
from dmtool.io.formats.npy import number_type
from dmtool.options import DEFAULT_OPTIONS, Options

# A chunk has this many values, which stay in the processor's cache. A thread is started for at least so many chunks.
CHUNK_VALUES = 1 << 18
MIN_CHUNKS_PER_THREAD = 4


def are_features(data: Any, pipeline: Pipeline, options: Options) -> bool:
    """Return whether `data` is an array with just a model's features, which no option asks to read otherwise."""
    if not isinstance(data, np.ndarray) or np.ma.isMaskedArray(data) or data.dtype.kind not in "biuf":
        return False
    if pipeline.needs_table or pipeline.scaler.is_sparse or pipeline.has_source:
        return False
    has_plain_options = vars(options) | {"workers": None} == vars(DEFAULT_OPTIONS)
    return data.shape[1:] == (pipeline.scaler.dimensions,) and len(data) > 0 and has_plain_options


def answers_in_place(answer: Callable[[Array], Array], rows: Array, workers: int | None) -> Array | None:
    """Call `answer` on the rows a chunk at a time, on threads if they are many, and join the results.

    Returns:
        None if `answer` refuses a chunk. The usual reader can then fill its gaps, or say which row is at fault.
    """
    dtype = number_type(rows.dtype)
    step = CHUNK_VALUES // rows.shape[1] + 1

    def answer_chunk(start: int) -> Array:
        return answer(np.ascontiguousarray(rows[start : start + step], dtype))

    try:
        if len(rows) <= step:
            return answer_chunk(0)
        starts = range(0, len(rows), step)
        thread_count = min(workers or usable_cpus(), len(starts) // MIN_CHUNKS_PER_THREAD + 1)
        with one_blas_thread(), ThreadPoolExecutor(thread_count) as threads:
            return np.concatenate(list(threads.map(answer_chunk, starts)))
    except InputError:
        return None
