"""How a text table was saved: its title lines, header, decimal mark and column types."""

import codecs
import itertools
import re
from collections import Counter
from dataclasses import replace

from dmtool.errors import InputError
from dmtool.io.columns import is_missing, is_number
from dmtool.io.formats.table import is_remark, rows_of
from dmtool.io.schema import NUMBERS, TEXTS, Schema
from dmtool.io.sniff.sample import MAX_TITLE_LINES, Sample, is_words
from dmtool.io.strings import Strings
from dmtool.options import Options

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def table_of_values(sample: Sample, options: Options) -> tuple[Schema, int]:
    """The schema of a table whose header shows by having words above numbers, and where its records start."""
    sample = sample.without_idle_lines()
    if not sample.lines:
        return Schema(sample.name, "csv"), 0
    separator = sample.separator()
    rows = sample.rows(separator)
    width = Schema(sample.name, "csv", _usual_width(rows[len(rows) // 2 :])).width
    first = _heading_rows(rows, width)
    # R gives its row names no heading.
    is_r_header = (
        first > 0 and len(rows[first - 1]) == width - 1 and (width > 2 or '"' in sample.lines[first - 1])
    )
    has_header = is_r_header or (first > 0 and len(rows[first - 1]) >= width)
    names = (
        None
        if first or options.header is False
        else _commented_header(sample, separator, width, options.header)
    )
    if options.header and not (has_header or names):
        first, has_header = first + 1, True
    elif options.header is False and has_header:
        first, has_header = first - 1, False
    body, start = rows[first:], sample.ends[first - 1] if first else sample.comments_end * bool(names)
    if has_header:
        names = ("",) * (width - len(rows[first - 1])) + tuple(rows[first - 1])
        width = len(names) if not body or all(names[width:]) else width
    filled = {column for row in [*body, names or ()] for column, cell in enumerate(row) if cell}
    blank = frozenset(range(width)) - filled if len(body) > 1 else frozenset()
    schema = Schema(
        sample.name, "csv", width, names and names[:width], _types(body, width), blank, separator=separator
    )
    return replace(schema, decimal=options.decimal or _decimal_mark(body, separator, sample.name)), start


def table_of_texts(sample: Sample, text_field: str) -> tuple[Schema, int]:
    """The same for a table of documents, whose header shows by naming their column."""
    if not sample.lines:
        return Schema(sample.name, "csv"), 0
    line, separator = named_header(sample, text_field) or (0, sample.separator())
    separator = separator if separator != " " and separator in sample.lines[line] else ""
    names = tuple(sample.rows(separator)[line])
    heading = sample.text[sample.starts[line] : sample.ends[line]]
    heading = (
        codecs.BOM_UTF8 * sample.text.startswith(codecs.BOM_UTF8)
        + heading
        + b"\n" * (heading[-1] not in b"\r\n")
    )
    schema = Schema(
        sample.name, "csv", len(names), names, TEXTS * len(names), separator=separator, heading=heading
    )
    return schema, sample.ends[line]


def named_header(sample: Sample, name: str) -> tuple[int, str] | None:
    """The line that names this column, and its separator."""
    for line, separator in itertools.product(range(len(sample.lines[:MAX_TITLE_LINES])), "\t,;|"):
        if name.casefold() in sample.lines[line].casefold():
            rows = sample.rows(separator)
            names = [cell.casefold() for cell in rows[line]]
            is_named = name.casefold() in names and not any(map(is_number, names))
            if is_named and not _is_a_record(rows, line, names.index(name.casefold())):
                return line, separator
    return None


def _is_a_record(rows: list[list[str]], line: int, column: int) -> bool:
    """One that merely has `text` for a category: a full row stands above it, and its column is of single words."""
    below = [row[column] for row in rows[line + 1 :] if len(row) > column]
    is_under_a_row = any(len(row) == len(rows[line]) for row in rows[:line])
    return is_under_a_row and 2 * sum(cell.isascii() and " " not in cell for cell in below) >= len(below)


def _types(rows: list[list[str]], width: int) -> str:
    """A column of mostly numbers is numeric. A stray word in it is then a bad record, not a category."""
    types = []
    for column in itertools.islice(itertools.zip_longest(*rows, fillvalue=""), width):
        words = [cell for cell in column if not is_number(cell)]
        types.append(
            NUMBERS if len(column) - len(words) > sum(not is_missing(word) for word in words) else TEXTS
        )
    return "".join(types).ljust(width, TEXTS)


def _commented_header(
    sample: Sample, separator: str, width: int, is_sure: bool | None
) -> tuple[str, ...] | None:
    """As numpy.savetxt writes one. With spaces between them, any remark might have as many words."""
    (cells,) = rows_of(Strings.of([sample.last_comment.lstrip("# ")]), separator)
    is_likely = is_sure or (separator != " " and width > 1) or {"id", "label"} & set(map(str.lower, cells))
    return tuple(cells) if is_likely and len(cells) == width and is_words(cells) else None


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
        if not is_words([row[column] for column in numeric]):
            return index
        if width > 1:  # A second row of words is a bad record, not another header.
            return index + 1
    return len(rows)


def _is_title(row: list[str], below: list[list[str]], width: int, numeric: list[int]) -> bool:
    """Anything else of the wrong width is a ragged record, which must not pass in silence."""
    if is_words([cell for cell in row if cell]) or is_remark(row[0] if row else ""):
        return True
    following = next((other for other in below if len(other) == width), None)
    return bool(following and numeric and is_words([following[column] for column in numeric]))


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
