"""Arrow's arrays as a batch's columns, and what Arrow's types mean to dmtool.

pyarrow has no type hints, so its tables, arrays and types are `Any` here.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dmtool.engine import Array, offsets_of
from dmtool.errors import InputError
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Cells, Column
from dmtool.io.schema import CATEGORIES, DATES, NUMBERS, OTHERS, TEXTS, VECTORS
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING

_LARGE_TYPES = {
    pa.string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
}
_LIST_TYPES = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType


class ArrowColumn(Column):
    """A column whose values are an Arrow array."""

    def __getitem__(self, which: Array) -> Self:
        places = np.arange(len(self))[which]
        return replace(self, rows=self.rows[which], values=self.values.take(places))

    def kinds(self) -> Array:
        """Return each value's kind. A null number is NaN and a null text is empty, so neither is `MISSING`."""
        arrow_type = self.values.type
        if _is_list(arrow_type) or pa.types.is_struct(arrow_type):
            is_null = self.values.is_null().to_numpy(zero_copy_only=False)
            return np.where(is_null, MISSING, LIST if _is_list(arrow_type) else OBJECT)
        return np.full(len(self), NUMBER if _is_numeric(arrow_type) else TEXT)

    def numbers(self) -> Array:
        if not _is_numeric(self.values.type):
            return Cells(self.rows, self.texts()).numbers()
        float_type = pa.float32() if self.values.type == pa.float32() else pa.float64()
        return self.values.cast(float_type, safe=False).to_numpy(zero_copy_only=False)

    def texts(self) -> Strings:
        """Return each value's text. A null's is empty, and a list's is its items with a line break after each."""
        if _is_list(self.values.type):
            offsets, items = self.items()
            lines = Strings.side_by_side([items.texts()], ["", "\n"])
            return Strings.at(lines.data, np.append(0, lines.ends)[offsets])
        try:
            strings = self.values.cast(pa.large_string()).fill_null("")
        except pa.ArrowException:
            raise InputError(f"a column of {self.values.type} cannot be read as text") from None
        # The array may be a slice of its buffers.
        _, offset_buffer, text_buffer = strings.buffers()
        bounds = np.frombuffer(offset_buffer, np.int64)[strings.offset : strings.offset + len(strings) + 1]
        text = np.frombuffer(text_buffer or b"", np.uint8)[bounds[0] : bounds[-1]]
        return Strings.at(np.pad(text, (0, PADDING)), bounds - bounds[0])

    def items(self) -> tuple[Array, Column]:
        if not _is_list(self.values.type):
            return Cells(self.rows, self.texts()).items()
        lengths = self.values.value_lengths().fill_null(0).to_numpy()
        (items,) = without_views(pa.record_batch({"items": self.values.flatten()})).columns
        return offsets_of(lengths), ArrowColumn(np.repeat(self.rows, lengths), items)

    def fields(self) -> dict[str, Column]:
        children = zip(self.values.type, self.values.flatten(), strict=True)
        return {field.name: ArrowColumn(self.rows, values) for field, values in children}


def declared_type(arrow_type: Any) -> str:
    """Return the type that a column has by its Arrow type alone, as a letter of `Schema.types`."""
    arrow_type = _storage_type(arrow_type)
    if _is_list(arrow_type):
        return VECTORS if _is_numeric(arrow_type.value_type) else OTHERS
    if pa.types.is_struct(arrow_type):
        return OTHERS
    if pa.types.is_temporal(arrow_type):
        return DATES
    if pa.types.is_dictionary(arrow_type):
        return CATEGORIES
    return NUMBERS if _is_numeric(arrow_type) else TEXTS


def holds_strings(arrow_type: Any) -> bool:
    """Return whether a column has plain strings, a dictionary of them, or only nulls, and so might mean anything."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def has_fractions(arrow_type: Any) -> bool:
    """Return whether a column has numbers that need not be whole."""
    return pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type)


def relaxed(arrow_type: Any, keeps_dictionaries: bool = False) -> Any:
    """Return the one type that stands for all those that differ from this only in how they are stored.

    It is nullable, has large offsets, and has no string view. A dictionary becomes its values, unless it is kept. A
    list view stays as it is, since Arrow's cast from one loses its last row.
    """
    relax = partial(relaxed, keeps_dictionaries=keeps_dictionaries)
    if pa.types.is_struct(arrow_type):
        return pa.struct({field.name: relax(field.type) for field in arrow_type})
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return pa.large_list(relax(arrow_type.value_type))
    if pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(relax(arrow_type.value_type), arrow_type.list_size)
    if pa.types.is_dictionary(arrow_type):
        value_type = relax(arrow_type.value_type)
        return pa.dictionary(arrow_type.index_type, value_type) if keeps_dictionaries else value_type
    return _LARGE_TYPES.get(arrow_type, arrow_type)


def without_views(table: Any) -> Any:
    """Return a table or record batch with no string views, whose rows Arrow can neither take nor filter."""
    if not any("_view" in str(arrow_type) for arrow_type in table.schema.types):
        return table
    # This takes two casts. The first rids the dictionaries' values of views. Only then can the second replace each
    # dictionary by its values, since that takes rows of them.
    for keeps_dictionaries in (True, False):
        fields = [field.with_type(relaxed(field.type, keeps_dictionaries)) for field in table.schema]
        table = table.cast(pa.schema(fields, table.schema.metadata))
    return table


def _storage_type(arrow_type: Any) -> Any:
    """Return the plain type under an extension type, such as the lists under Arrow's tensors."""
    return getattr(arrow_type, "storage_type", arrow_type)


def _is_list(arrow_type: Any) -> bool:
    return isinstance(arrow_type, _LIST_TYPES)


def _is_numeric(arrow_type: Any) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type) or has_fractions(arrow_type)
