"""Reads a split of a text table: some columns as numbers, some as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmtool.formats.layout import Layout, is_comment, is_number
from dmtool.formats.lines import Lines, Tally
from dmtool.formats.splits import Split
from dmtool.formats.strings import Strings
from dmtool.kernels.tables import IGNORED, TEXT, parse_rows
from dmtool.storage import Array

_TOTALS = re.compile(rb'[\s,;|"]*(grand )?(totals?|sum|average)\b:?', re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    values: Array
    texts: list[Strings]
    numbers: Array  # Where each row stands in its split.
    tally: Tally

    def without(self, bad: Array, cause: str) -> "Rows":
        self.tally.reject(self.numbers[bad], cause)
        kept = np.flatnonzero(~bad)
        return Rows(
            self.values[kept], [text.select(kept) for text in self.texts], self.numbers[kept], self.tally
        )


@dataclass(frozen=True)
class TableReader:
    layout: Layout
    numeric: Sequence[int]
    textual: Sequence[int]
    hint: str = ""  # How to leave out a column of text.

    def read(self, split: Split) -> Rows:
        layout, lines = self.layout, Lines(split)
        lines.drop_comments()
        self._reject_totals(lines)
        is_full = lines.ends - lines.starts >= len(self.numeric)  # Short lines get no row, which may be wide.
        targets = np.full(layout.width, IGNORED)
        targets[list(self.numeric)] = range(len(self.numeric))
        targets[list(self.textual)] = TEXT - np.arange(len(self.textual))
        values = np.empty((is_full.sum(), len(self.numeric)))
        spans = np.zeros((len(values), len(self.textual), 2), np.int64)
        marks = ord(layout.separator), ord(layout.decimal)
        is_doubtful = ~is_full
        is_doubtful[is_full] = parse_rows(
            lines.data, lines.starts[is_full], lines.ends[is_full], *marks, targets, values, spans
        )
        if not self.numeric:  # Then a row of empty cells parses too.
            is_doubtful[is_full] |= (spans[..., 0] == spans[..., 1]).all(axis=1)
        if is_doubtful.any():
            is_good, places = ~is_doubtful, is_full.cumsum() - 1
            for line in np.flatnonzero(is_doubtful).tolist():
                if (row := self._reconsider(lines, line)) is not None:
                    values[places[line]], is_good[line] = row, True
            values, spans = values[is_good[is_full]], spans[is_good[is_full]]
            lines.keep(is_good)
        texts = [_unescaped(lines.data, *spans[:, text].T.copy()) for text in range(len(self.textual))]
        return Rows(values, texts, lines.numbers, lines.tally)

    def _reject_totals(self, lines: Lines) -> None:
        """A spreadsheet's last row may sum the others. A word that also starts another row is a plain label."""
        last = len(lines) - 1
        while last > 0 and not lines.raw(last).strip(b' \t,;|"'):
            last -= 1
        if (
            last > 0
            and _TOTALS.match(lines.raw(last))
            and not any(_TOTALS.match(lines.raw(line)) for line in range(last))
        ):
            first = next(filter(None, self.layout.cells(lines.text(last))))
            if _TOTALS.fullmatch(first.encode()):
                lines.reject(
                    np.arange(len(lines)) == last,
                    lambda _: f"{first!r} looks like a row of totals, not a record",
                )

    def _reconsider(self, lines: Lines, line: int) -> list[float | None] | None:
        """The values of a line that the kernel left in doubt, or None where it is blank, a comment or bad."""
        text, width = lines.text(line), self.layout.width
        cells = self.layout.cells(text)
        if not cells:
            return None
        if text.count('"') % 2:
            cause = "a quote is not closed"
        elif len(cells) > width or len(cells) + text.endswith(self.layout.separator) * (width > 1) < width:
            cause = f"{len(cells)} columns, where the table has {width}"
        else:
            cells += [""] * (width - len(cells))
            row = [self.layout.number(cells[column]) for column in self.numeric]
            if None not in row:
                return row
            column = self.numeric[row.index(None)]
            cause = self._explain(cells[column], column)
        if not is_comment(text) or (0 in self.textual and len(cells) == width):
            lines.tally.reject([lines.numbers[line]], cause)
        return None

    def _explain(self, cell: str, column: int) -> str:
        names = self.layout.names
        place = f"column {names[column]!r}" if names and names[column] else f"column {column + 1}"
        if not cell:
            return f"{place} is empty"
        if is_number(cell):
            return f"{place} holds {cell!r}, but the decimal mark is {self.layout.decimal!r} (see --decimal)"
        if cell.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            return f"{place} is {'NaN' if 'nan' in cell.lower() else 'infinite'}"
        return f"{place} holds {cell[:40]!r}, which is not a number{self.hint}"


def _unescaped(data: Array, starts: Array, ends: Array) -> Strings:
    strings = Strings.from_spans(data, starts, ends)
    if ord('"') not in strings.data:
        return strings
    return Strings.of(text.replace('""', '"') for text in strings.take(np.arange(len(strings))))
