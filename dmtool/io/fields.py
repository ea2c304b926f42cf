"""The text of a field: by a path such as meta.url, or joined from several, from a list, or from chat messages."""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Column
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings

MESSAGE_KEYS = ("content", "value", "text", "parts", "message")  # Where chat formats keep a message's text.
SPEAKER_KEYS = ("role", "from", "type")
NO_VALUES = Column.of(np.empty(0))


@dataclass(frozen=True)
class Field:
    name: str
    column: int
    keys: tuple[str, ...] = ()

    @classmethod
    def find_all(cls, schema: Schema, names: str, flag: str) -> list["Field"]:
        """A column's own name may hold a comma or a point, and comes first."""
        return [
            cls._find(schema, name.strip(), flag)
            for name in ([names] if schema.named(names) else names.split(","))
        ]

    @classmethod
    def _find(cls, schema: Schema, name: str, flag: str) -> "Field":
        keys = name.split(".")
        for count in range(len(keys), 0, -1) if schema.format != "csv" else ():
            if schema.named(column := ".".join(keys[:count])):
                return cls(name, schema.find(column, flag), tuple(keys[count:]))
        return cls(name, schema.find(name, flag))

    def column_in(self, batch: Batch) -> Column:
        """Of the records that have the path."""
        column = batch.columns.get(self.column, NO_VALUES)
        for key in self.keys:
            fields = {
                name.casefold(): field for name, field in column[column.kinds() == OBJECT].fields().items()
            }
            column = fields.get(key.casefold(), NO_VALUES)
        return column

    def texts(self, batch: Batch, numbers_are_text: bool = False, is_needed: bool = True) -> Strings:
        """Rejects the records that lack the field, or have no text in it. A null is the empty text."""
        column = batch.columns.get(self.column, NO_VALUES)
        kinds = column.kinds()
        if (
            self.keys
            or not ((kinds == TEXT) | (kinds == MISSING) | (kinds == NUMBER) & numbers_are_text).all()
        ):
            found, is_present, is_text = _flattened(column, self.keys, numbers_are_text)
        else:
            found, is_present = column.texts(), np.ones(len(column), bool)
            is_text = is_present
        if is_needed:
            is_missing = np.ones(len(batch), bool)
            is_missing[column.rows[is_present]] = False
            batch.reject(is_missing, f"the field {self.name!r} is missing")
        batch.reject(column.rows[~is_text], f"the field {self.name!r} is not text")
        return batch.spread(column.rows, found)


def _flattened(column: Column, keys: tuple[str, ...], numbers_are_text: bool) -> tuple[Strings, Array, Array]:
    """For each value: all the text at the path, whether the path is there, and whether it leads to text."""
    column, kinds = type(column).of(column.values), column.kinds()
    texts, is_present = Strings.empty(len(column)), (kinds == MISSING) | (not keys)
    is_text = (kinds != NUMBER) | numbers_are_text | bool(keys)
    for kind in set(np.unique(kinds).tolist()) - {MISSING}:
        rows = np.flatnonzero(kinds == kind)
        if kind == LIST:
            offsets, items = column[rows].items()
            inner, has_path, is_inner_text = _flattened(items, keys, numbers_are_text)
            texts = texts.replaced(rows, _joined(inner, offsets))
            is_present[rows[np.diff(offsets) == 0]] = is_present[items.rows[has_path]] = True
            is_text[items.rows[~is_inner_text]] = False
        elif kind == OBJECT:
            fields = {key.casefold(): field for key, field in column[rows].fields().items()}
            named = [fields[key.casefold()] for key in keys[:1] or MESSAGE_KEYS if key.casefold() in fields]
            is_message = not keys and bool(named or set(fields) & set(SPEAKER_KEYS))
            is_text[rows] = bool(keys) or is_message
            for field in reversed(named):
                inner, is_present[field.rows], is_text[field.rows] = _flattened(
                    field, keys[1:], numbers_are_text
                )
                texts = texts.replaced(field.rows[inner.lengths > 0], inner[inner.lengths > 0])
            if is_message and len(silent := rows[texts.lengths[rows] == 0]):  # Such as a call of a tool.
                texts = texts.replaced(silent, _all_text(column[silent]))
        elif not keys:
            texts = texts.replaced(rows, column[rows].texts())
    return texts, is_present, is_text


def _all_text(column: Column) -> Strings:
    """Every value at any depth, but for who speaks."""
    column, kinds = type(column).of(column.values), column.kinds()
    texts = Strings.empty(len(column))
    for kind in set(np.unique(kinds).tolist()) - {MISSING}:
        rows = np.flatnonzero(kinds == kind)
        if kind == LIST:
            offsets, items = column[rows].items()
            texts = texts.replaced(rows, _joined(_all_text(items), offsets))
        elif kind == OBJECT:
            for key, field in sorted(column[rows].fields().items()):
                if key.casefold() not in SPEAKER_KEYS:
                    more = _all_text(field)
                    places, more = field.rows[more.lengths > 0], more[more.lengths > 0]
                    texts = texts.replaced(
                        places, Strings.side_by_side([texts[places], more], ["", "\n", ""])
                    )
        else:
            texts = texts.replaced(rows, column[rows].texts())
    return texts


def _joined(items: Strings, offsets: Array) -> Strings:
    """Each list's items, on a line each."""
    lines = Strings.side_by_side([items], ["", "\n"])
    bounds = np.append(0, lines.ends)[offsets]
    return Strings(lines.data, bounds[:-1], np.maximum(bounds[1:] - 1, bounds[:-1]))
