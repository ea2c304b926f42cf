"""What every kind of vector file becomes: a plan of tasks, and a checked part from each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.formats.columns import Selection
from dmtool.formats.layout import is_missing, is_number
from dmtool.formats.lines import Tally
from dmtool.formats.strings import StoredStrings, Strings
from dmtool.formats.tables import Rows
from dmtool.storage import Array, Scratch, Stored

LARGEST_VALUE = 1e140  # Sums of squares must not overflow.
PART_BYTES = 16 << 20


@dataclass(frozen=True)
class Part:
    values: Any  # Stored, or for LIBSVM its sparse counterpart.
    texts: list[StoredStrings]
    largest: float
    dropped: Array  # Which of the split's records were bad.
    tally: Tally


@dataclass(frozen=True)
class Plan:
    selection: Selection
    read: Callable[[Any], list[Part]]
    tasks: Iterable[Any]


def checked_part(scratch: Scratch, selection: Selection, rows: Rows, mapped: Stored | None = None) -> Part:
    """Rejects rows with a NaN, an infinity or no label. `mapped` is where the values lie already."""
    largest = _largest(rows.values)
    if not largest <= LARGEST_VALUE:
        is_bad: Any = ~(np.abs(rows.values).astype(np.float64) <= LARGEST_VALUE)
        row, column = np.unravel_index(is_bad.argmax(), is_bad.shape)
        place = repr(selection.names[column]) if selection.names else selection.features[column] + 1
        value = rows.values[row, column]
        fault = (
            "NaN or missing"
            if np.isnan(value)
            else "infinite"
            if np.isinf(value)
            else f"over the limit of {LARGEST_VALUE}"
        )
        rows, mapped = rows.without(is_bad.any(axis=1), f"column {place} is {fault}"), None
    if selection.label is not None and (is_gap := missing_labels(rows.texts[-1])).any():
        rows, mapped = rows.without(is_gap, "the label is missing"), None
    return Part(
        scratch.store(rows.values)[0] if mapped is None else mapped,
        [text.store(scratch) for text in rows.texts],
        largest if largest <= LARGEST_VALUE else _largest(rows.values),
        dropped_records(rows.numbers, rows.tally),
        rows.tally,
    )


def missing_labels(labels: Strings) -> Array:
    """NA or ? is a class among words, but a gap among numbers."""
    names, codes = labels.categories()
    are_numbers = all(is_number(name) or is_missing(name) for name in names)
    return np.array(
        [is_missing(name) if are_numbers else name.lower() in ("", "nan", "#n/a") for name in names], bool
    )[codes]


def dropped_records(good: Array, tally: Tally) -> Array:
    return good.searchsorted(sorted(tally.bad)) + np.arange(len(tally.bad))


def as_floats(values: Array) -> Array:
    """float32 where that loses nothing, else float64."""
    return np.ascontiguousarray(values, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))
