"""The results of `lsh` as plain Python values, with the ids in the types that the caller gave them."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from dmtool.api.inputs import column_named, is_frame
from dmtool.api.lsh_items import Items, Pictures, Sets, Texts
from dmtool.errors import require
from dmtool.io import Strings, Table
from dmtool.jobs.lsh.settings import Measure
from dmtool.outcome import Outcome

# An id from a file is a string. One from a frame has the type of its column or its index, and else it is a position.
Id = Any
IdReader = Callable[[Strings], list[Id]]

# A result's `repr` shows at most this many entries.
SHOWN_ENTRIES = 10


class Pair(NamedTuple):
    """A pair by Jaccard similarity."""

    id_a: Id
    id_b: Id
    jaccard: float


class Inclusion(NamedTuple):
    """A pair by the measure `within`, `contains` or `overlap`."""

    id_a: Id
    id_b: Id
    share: float


class Cosine(NamedTuple):
    """A pair of vectors, pictures or records."""

    id_a: Id
    id_b: Id
    cosine: float


PAIR_TYPES: dict[Measure, type[Pair | Inclusion | Cosine]] = {
    "jaccard": Pair,
    "within": Inclusion,
    "contains": Inclusion,
    "overlap": Inclusion,
    "cosine": Cosine,
}


class Pairs(list[Pair | Inclusion | Cosine]):
    """A list of pairs, with the run's `outcome`. `to_frame` makes a data frame of it."""

    outcome: Outcome
    measure: Measure
    frame_library: str | None

    def table(self) -> Table:
        """Return the columns `id_a` and `id_b`, and a third that is named as the pairs' own."""
        names = PAIR_TYPES[self.measure]._fields
        return {name: [pair[place] for pair in self] for place, name in enumerate(names)}

    def __repr__(self) -> str:
        return _abridged(repr(self[:SHOWN_ENTRIES]), len(self))


class Duplicates(dict[Id, Id]):
    """A dict from each dropped item to the kept one, with the run's `outcome`. `to_frame` makes a data frame of it."""

    outcome: Outcome
    frame_library: str | None

    def table(self) -> Table:
        """Return the columns `member_id` and `kept_id`."""
        return {"member_id": list(self), "kept_id": list(self.values())}

    def __repr__(self) -> str:
        return _abridged(repr(dict(islice(self.items(), SHOWN_ENTRIES))), len(self))


def _abridged(shown: str, count: int) -> str:
    """Say, before the closing bracket, how many entries are not shown."""
    if count <= SHOWN_ENTRIES:
        return shown
    return f"{shown[:-1]}, ... and {count - SHOWN_ENTRIES:,} more{shown[-1]}"


def id_reader(items: Items, id_field: str | None, uses_labels: bool) -> IdReader:
    """Return the function that turns the names in a result into the ids of these items.

    A name that does not fit their type stays a string, since it comes from an earlier batch of a saved index.

    Args:
        items: What the caller gave.
        id_field: The field of their ids, if the settings name one.
        uses_labels: Whether the labels of a pandas index may serve as ids. A saved index knows nothing of those.
    """
    if isinstance(items, Texts | Sets | Pictures | np.ndarray):
        return _positions
    if not is_frame(items):
        return Strings.tolist

    ids = column_named(items, id_field or "id")
    if ids is not None:
        return partial(_typed_ids, ids.combine_chunks())
    if id_field:  # Several fields, or a nested one, are joined into a string.
        return Strings.tolist
    if not (uses_labels and hasattr(items, "iloc")):
        return _positions
    index = cast(Any, items).index
    require(
        index.is_unique, "the frame's index has repeats, and cannot serve as ids; call reset_index(drop=True)"
    )
    return partial(_index_labels, index)


def _positions(names: Strings) -> list[Id]:
    return [int(name) if name.isdecimal() else name for name in names.tolist()]


def _index_labels(index: Any, names: Strings) -> list[Id]:
    """Return the labels in a pandas index of the rows at some positions."""
    return index.take(_positions(names)).tolist()


def _typed_ids(column: Any, names: Strings) -> list[Id]:
    """Return the values of an Arrow column that are spelled as these names."""
    import pyarrow as pa

    from dmtool.io.formats.arrow_columns import column_of

    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_integer(column.type):  # An earlier batch of an index had such ids too.
        return [int(name) if name.removeprefix("-").isdecimal() else name for name in names.tolist()]
    if not (
        pa.types.is_floating(column.type)
        or pa.types.is_decimal(column.type)
        or pa.types.is_temporal(column.type)
    ):
        return names.tolist()
    values = column.drop_null()
    spellings = column_of(np.arange(len(values)), values).texts().tolist()
    value_of_name = dict(zip(spellings, values.to_pylist(), strict=True))
    return [value_of_name.get(name, name) for name in names.tolist()]
