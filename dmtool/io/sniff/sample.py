"""A text file's first records, and the separator that they show."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dmtool.io.columns import NUMBER_PATTERN, is_missing, is_number
from dmtool.io.formats.lines import EMPTY_ROW
from dmtool.io.formats.table import is_remark, rows_of
from dmtool.io.strings import Strings

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 16
LEAST_LINES = 8
MAX_TITLE_LINES = 10

_LINE = re.compile(rb"[\0- ]*[\r\n]|([^\r\n]+)(?:\r\n|\r|\n|\Z)")
_COMMENT = re.compile(rb"#(?:[\t #=-]|\Z)")
_QUOTED_CELL = re.compile(rb'(?<![^,;|\t\r\n])"(?:[^"]++|"")*+"(?![^,;|\t\r\n])')
_SEVERAL_NUMBERS = re.compile(rf"{NUMBER_PATTERN}\s+{NUMBER_PATTERN}(\s|$)")


@dataclass(frozen=True)
class Sample:
    name: str
    text: bytes
    lines: list[str]  # Without blank ones and comments. One with a quoted line break holds all of its record.
    starts: list[int]
    ends: list[int]  # Past the line break.
    last_comment: str  # Of those above the first line.
    comments_end: int
    _rows: dict[str, list[list[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, text: bytes, name: str, most_lines: int = SAMPLE_LINES) -> "Sample":
        sample, at, size = cls(name, text, [], [], [], "", 0), 3 * text.startswith(codecs.BOM_UTF8), 0
        while len(sample.lines) < (most_lines if size < SAMPLE_BYTES else LEAST_LINES):
            if not (line := _LINE.match(text, at)):
                break
            start, at = at, line.end()
            if not (line[1] or b"").strip():
                continue
            if _COMMENT.match(line[1]):
                if not sample.lines:
                    sample = replace(sample, last_comment=line[1].decode(errors="replace"), comments_end=at)
                continue
            end = line.end(1)
            while (quote := _open_quote(text, start, end)) is not None:
                if cell := _QUOTED_CELL.match(text, quote):
                    line = _LINE.match(text, cell.end() - 1) or line
                if not cell or line.end(1) <= end:
                    break
                at, end = line.end(), line.end(1)
            if quote is not None and sample.lines and text.count(b'"', at) < 2 and len(text) > SAMPLE_BYTES:
                break  # The text ends inside this record.
            sample.lines.append(text[start:end].decode(errors="replace"))
            sample.starts.append(start)
            sample.ends.append(at)
            size += end - start
        return sample

    def __getitem__(self, which: slice) -> "Sample":
        return self._only(range(len(self.lines))[which])

    def without_idle_lines(self) -> "Sample":
        """Those are empty rows and remarks."""
        return self._only(
            place
            for place, line in enumerate(self.lines)
            if line.strip(EMPTY_ROW.decode()) and not (is_remark(line) and not re.search(r"\d", line))
        )

    def rows(self, separator: str) -> list[list[str]]:
        if separator not in self._rows:
            self._rows[separator] = rows_of(Strings.of(self.lines), separator)
        return self._rows[separator]

    def separator(self) -> str:
        """A table's: the first mark that parts most lines, unless white space parts their numbers."""
        half = len(self.lines) // 2
        lines = self.lines[half:]
        for mark in (mark for mark in "\t;|," if any(mark in line for line in lines)):
            rows = [row for row, line in zip(self.rows(mark)[half:], lines, strict=True) if mark in line]
            header_widths = {
                len(cells)
                for cells in self.rows(mark)[:MAX_TITLE_LINES]
                if is_words(cells) and not any(map(_SEVERAL_NUMBERS.match, cells))
            }
            parted = [row for row in rows if len(row) in header_widths or not _has_spaced_numbers(row[:50])]
            widths = Counter(map(len, parted))
            is_regular = len(parted) == len(lines) or 2 * max(widths.values(), default=0) > len(lines)
            if is_regular and (mark == "," or not all(len(row) == 1 and "," in row[0] for row in rows)):
                return mark
        words = [line.split(None, 50)[:50] for line in lines]
        has_spaced_numbers = any(is_number(word) for row in words if len(row) > 1 for word in row)
        return " " if has_spaced_numbers or all(len(row) == 1 for row in words) else "\t"

    def list_separators(self) -> tuple[str, str]:
        """For lines of an id and a list of any length: the mark after the id, and the one inside the list."""
        longer = sorted(self.lines, key=len, reverse=True)[
            : len(self.lines) // 2 + 1
        ]  # A bare id shows nothing.
        cut = [
            found for line in longer if (found := re.match(r'("[^"]*"|[^\s,;|]*)([\s,;|])(.*)', line.strip()))
        ]
        if all("\t" in found[0] for found in cut) and any(found[2] != "\t" for found in cut):
            return "\t", _list_mark([found[0].split("\t", 1)[1] for found in cut])
        for mark in ",;|":
            if 2 * sum(found[2] == mark for found in cut) > len(cut):
                return mark, mark
        return " ", _list_mark([found[3] for found in cut])

    def _only(self, places: Iterable[int]) -> "Sample":
        kept = list(places)
        columns = {
            name: [getattr(self, name)[place] for place in kept] for name in ("lines", "starts", "ends")
        }
        return replace(self, _rows={}, **columns)  # type: ignore[arg-type]


def is_words(cells: list[str]) -> bool:
    return 2 * sum(not (is_number(cell) or is_missing(cell)) for cell in cells) > len(cells)


def _open_quote(text: bytes, start: int, end: int) -> int | None:
    """Where a cell starts that this stretch leaves open."""
    if text.count(b'"', start, end) % 2 == 0:
        return None
    closed = _QUOTED_CELL.sub(lambda cell: b" " * len(cell[0]), text[start:end])
    return start + found.start() if (found := re.search(rb'(?<![^,;|\t])"', closed)) else None


def _has_spaced_numbers(row: list[str]) -> bool:
    """As `1,5 2,5` has if parted by its commas, or a label and its vector if parted by their tab."""
    return sum(bool(_SEVERAL_NUMBERS.match(cell)) for cell in row) >= max(len(row) - 2, 1)


def _list_mark(rests: list[str]) -> str:
    """A comma where the shingles are a list such as `1,2,3` or `[1, 2, 3]`."""
    lists = [rest.count(",") > 1 and all(word.endswith(",") for word in rest.split()[:-1]) for rest in rests]
    return "," if 2 * sum(lists) > len(lists) else " "
