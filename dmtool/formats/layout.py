"""Works out how a text table was saved: its separator, decimal mark, title lines and header."""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace

from dmtool.errors import InputError, require
from dmtool.formats.inputs import Inputs
from dmtool.formats.lines import Lines
from dmtool.formats.splits import MAX_LINE_BYTES, Text

MAX_COLUMNS = 1_000_000

_DIGITS = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(_DIGITS)
_SEVERAL_NUMBERS = re.compile(rf"{_DIGITS}\s+{_DIGITS}(\s|$)")
_NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|\?|#(n/a|name\?|\S+!)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str = "."
    width: int = 0
    names: tuple[str, ...] | None = None
    skip_lines: int = 0
    blank: frozenset[int] = frozenset()  # Columns with neither a name nor values.

    def cells(self, line: str) -> list[str]:
        """The line's cells, but for empty ones at its end."""
        line = line.replace("\t", " ") if self.separator == " " else line
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | None:
        if not is_number(cell) or ("." if self.decimal == "," else ",") in cell:
            return None
        return float(cell.replace(",", ".").replace("−", "-"))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell))


def is_comment(line: str) -> bool:
    """For a line that is no record. A spreadsheet's #N/A is a value gone wrong, not a comment."""
    first = re.split(r"[\s,;|]", line.lstrip(), maxsplit=1)[0]
    return first.startswith(("#", "%")) and not _NO_VALUE.fullmatch(first)


def find_layout(text: Text, inputs: Inputs) -> Layout:
    lines = Lines(text.first)
    comments = list(itertools.takewhile(lambda line: line.startswith("#"), lines.sample()))
    lines.drop_comments()
    numbered = zip(lines.numbers.tolist(), lines.sample(), strict=False)
    sample = {number: line for number, line in numbered if not _is_idle(line)}
    if not sample:
        return Layout(" ")
    layout = _by_separator(list(sample.values()))
    rows = [layout.cells(line) for line in sample.values()]
    width = _usual_width(rows[len(rows) // 2 :])
    require(width <= MAX_COLUMNS, f"{text.name}: {width:,} columns are over the limit of {MAX_COLUMNS:,}")

    first = _heading_rows(rows, width)
    is_r_header = (
        first > 0
        and len(rows[first - 1]) == width - 1
        and (width > 2 or '"' in [*sample.values()][first - 1])
    )
    has_header = is_r_header or (first > 0 and len(rows[first - 1]) >= width)
    names = (
        None if first or inputs.header is False else _commented_header(comments, layout, width, inputs.header)
    )
    if inputs.header and not (has_header or names):
        first, has_header = first + 1, True
    elif inputs.header is False and has_header:
        first, has_header = first - 1, False
    body = rows[first:]
    if has_header:  # R gives its row names no heading.
        names = ("",) * (width - len(rows[first - 1])) + tuple(rows[first - 1])
        width = len(names) if not body or all(names[width:]) else width
    filled = {column for row in [*body, names or ()] for column, cell in enumerate(row) if cell}
    return replace(
        layout,
        decimal=inputs.decimal or _decimal_mark(body, layout.separator, text.name),
        width=width,
        names=names and names[:width],
        skip_lines=list(sample)[first - 1] + 1 if first else 0,
        blank=frozenset(range(width)) - filled if len(body) > 1 else frozenset(),
    )


def numeric_columns(text: Text, layout: Layout) -> set[int]:
    """Those whose cells are mostly numbers. A stray word among them is then a bad record, not a category."""
    rows = list(map(layout.cells, Lines(replace(text.first, skip_lines=layout.skip_lines)).sample()))
    columns = [
        [row[c] for row in rows if c < len(row) and not is_missing(row[c])] for c in range(layout.width)
    ]
    return {c for c, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)}


def _is_idle(line: str) -> bool:
    return not line.strip(' \t,;|"') or (is_comment(line) and not re.search(r"\d", line))


def _commented_header(
    comments: list[str], layout: Layout, width: int, is_sure: bool | None
) -> tuple[str, ...] | None:
    """As numpy.savetxt writes one. With spaces between them, any remark might have as many words."""
    cells = layout.cells(comments[-1].lstrip("# ")) if comments else []
    is_likely = (
        is_sure or (layout.separator != " " and width > 1) or {"id", "label"} & set(map(str.lower, cells))
    )
    return tuple(cells) if is_likely and len(cells) == width and _is_words(cells) else None


def _by_separator(sample: list[str]) -> Layout:
    """The first mark that parts most lines, unless white space parts their numbers and no header says otherwise."""
    lines = sample[len(sample) // 2 :]
    for layout in map(Layout, "\t;|,"):
        rows = [layout.cells(line) for line in lines if layout.separator in line]
        headers = {
            len(cells)
            for cells in map(layout.cells, sample[: 10 if rows else 0])
            if _is_words(cells) and not any(map(_SEVERAL_NUMBERS.match, cells))
        }
        parted = [row for row in rows if len(row) in headers or not _has_spaced_numbers(row[:50])]
        widths = Counter(map(len, parted))
        is_regular = len(parted) == len(lines) or 2 * max(widths.values(), default=0) > len(lines)
        if is_regular and (
            layout.separator == "," or not all(len(row) == 1 and "," in row[0] for row in rows)
        ):
            return layout
    has_spaced_numbers = any(
        is_number(word) for line in lines for word in line.split()[:50] if " " in line.strip() or "\t" in line
    )
    return Layout(" " if has_spaced_numbers or all(len(line.split()) == 1 for line in lines) else "\t")


def _has_spaced_numbers(row: list[str]) -> bool:
    """As `1,5 2,5` has if parted by its commas, or a label and its vector if parted by their tab."""
    return sum(bool(_SEVERAL_NUMBERS.match(cell)) for cell in row) >= max(len(row) - 2, 1)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _heading_rows(rows: list[list[str]], width: int) -> int:
    """Counts the titles and the header."""
    last = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    numeric = [c for c in range(width) if 2 * sum(is_number(row[c]) for row in last) > len(last)]
    for index, row in enumerate(rows):
        if len(row) != width:
            if _is_title(row, rows[index + 1 :], width, numeric):
                continue
            return index
        if _numbers_columns(row, rows[index + 1 :]):
            return index + 1
        if not numeric:  # In a table of words, only a header has no cell that comes again in its column.
            comes_again = any(
                cell == other[c] for other in rows[index + 1 :] for c, cell in enumerate(row[: len(other)])
            )
            is_regular = width > 1 or not any(map(is_number, row))
            return index + (is_regular and not comes_again)
        if not _is_words([row[column] for column in numeric]):
            return index
        if width > 1:  # A second row of words is a bad record, not another header.
            return index + 1
    return len(rows)


def _is_words(cells: list[str]) -> bool:
    return 2 * sum(not (is_number(cell) or _NO_VALUE.fullmatch(cell)) for cell in cells) > len(cells)


def _is_title(row: list[str], below: list[list[str]], width: int, numeric: list[int]) -> bool:
    """Anything else of the wrong width is a ragged record, which must not pass in silence."""
    if _is_words([cell for cell in row if cell]) or is_comment(row[0] if row else ""):
        return True
    following = next((other for other in below if len(other) == width), None)
    return bool(following and numeric and _is_words([following[column] for column in numeric]))


def _numbers_columns(row: list[str], below: list[list[str]]) -> bool:
    """Tells a header of rising whole numbers, such as pandas' `0,1,2` or `name,2019,2020`, from a record."""
    columns = [column for column, cell in enumerate(row) if is_number(cell)]
    others = [[other[column] for column in columns] for other in below if len(other) == len(row)]
    if not (columns and others and _is_rising(numbers := [row[column] for column in columns])):
        return False
    if row[0] == "" and all(other[:1] != [""] for other in below):
        return True
    is_counting = numbers == list(map(str, range(len(numbers))))
    if not any(cell.lstrip("-").isdigit() for other in others for cell in other):
        return len(others) >= 5 and len(numbers) >= (2 if is_counting else 3)
    is_unlikely = len(numbers) >= 10 or (
        len(numbers) >= 3 and len(others) >= 20 and len(set(itertools.chain(*others))) > 20
    )
    return is_counting and is_unlikely and not _is_rising(others[0])


def _is_rising(cells: list[str]) -> bool:
    return all(cell.isdecimal() and len(cell) < 20 for cell in cells) and all(
        int(a) < int(b) for a, b in itertools.pairwise(cells)
    )


def _decimal_mark(rows: list[list[str]], separator: str, name: str) -> str:
    numbers = [cell for row in rows for cell in row if "," in cell and is_number(cell)]
    if not numbers:
        return "."
    if separator != ";" and all(map(_THOUSANDS.fullmatch, numbers)):
        raise InputError(
            f"{name}: the comma in {numbers[0]!r} may mark decimals or thousands; "
            "give --decimal , for decimals, or save the file without thousands separators"
        )
    points = sum("." in cell and is_number(cell) for row in rows for cell in row)
    return "," if len(numbers) >= points else "."
