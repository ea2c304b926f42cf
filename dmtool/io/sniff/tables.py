"""How a text table was saved: its title lines, header, decimal mark and column types."""

import codecs
import itertools
import re
from bisect import bisect
from collections import Counter
from dataclasses import replace

from dmtool.errors import InputError
from dmtool.io.columns import GROUPED, as_number, is_number
from dmtool.io.formats.table import is_remark, rows_of
from dmtool.io.schema import CATEGORIES, NUMBERS, TEXTS, Schema
from dmtool.io.sniff.sample import MAX_TITLE_LINES, Sample, is_words
from dmtool.io.sniff.types import column_type
from dmtool.io.strings import Strings
from dmtool.options import Options

SNIFFED_BYTES, LEAST_ROWS = 1 << 17, 50


def table_of_values(sample: Sample, options: Options, text_column: str = "") -> tuple[Schema, int]:
    """The schema of a table whose header shows by having words above numbers, and where its records start."""
    sample = sample.without_idle_lines()
    if not sample.lines:
        return Schema(sample.name, "csv"), 0
    sample = sample[: max(bisect(sample.ends, SNIFFED_BYTES), LEAST_ROWS)]  # Each cell costs Python's time.
    named = named_header(sample, text_column) if text_column and options.header is not False else None
    separator = sample.separator() if named is None else named[1] * (named[1] in sample.lines[named[0]])
    rows = _with_last_gaps(sample, separator)
    width = Schema(
        sample.name, "csv", _usual_width(rows[len(rows) // 2 :]) if named is None else len(rows[named[0]])
    ).width
    first = _heading_rows(rows, width) if named is None else named[0] + 1  # Prose would confuse the guesses.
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
    if has_header and options.header is None and rows[first:]:
        _check_numbered_header(rows[first - 1], rows[first:], sample.name)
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
        sample.name,
        "csv",
        width,
        names and names[:width],
        _types(body, width, names),
        blank,
        separator=separator,
    )
    decimal, has_thousands = (
        (options.decimal, True) if options.decimal else _decimal_mark(body, separator, sample.name)
    )
    return replace(schema, decimal=decimal, has_thousands=has_thousands), start


def table_of_words(sample: Sample) -> tuple[Schema, int] | None:
    """word2vec's and GloVe's text: a word, which may be any, and its vector. The former starts with their counts."""
    text = sample.text[: max(sample.ends, default=0)].decode(errors="replace").lstrip("\ufeff")
    rows = [re.split("[ \t]+", line.strip(" \t")) for line in re.split("[\r\n]", text) if line.strip()]
    has_counts = (
        len(rows) > 1
        and len(rows[0]) == 2
        and rows[0][0].isdecimal()
        and rows[0][1] == str(len(rows[1]) - 1) != "1"
    )
    rows = rows[has_counts:]
    if not (rows and len(rows[0]) > 2 and (has_counts or not is_number(rows[0][0]))):
        return None
    fit = [
        row[0]
        for row in rows
        if len(row) == len(rows[0]) and all(as_number(cell) is not None for cell in row[1:9])
    ]
    are_words = len(set(fit)) == len(fit) > 2 and not all(
        word.startswith('"') for word in fit
    )  # Labels would repeat.
    if fit[:1] != rows[0][:1] or len(fit) < 0.9 * len(rows) or not (has_counts or are_words):
        return None
    types = CATEGORIES + NUMBERS * (len(rows[0]) - 1)
    return Schema(sample.name, "csv", len(types), types=types, is_literal=True), sample.ends[0] * has_counts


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


def _types(rows: list[list[str]], width: int, names: tuple[str, ...] | None) -> str:
    columns = itertools.chain(itertools.zip_longest(*rows, fillvalue=""), itertools.repeat(()))
    return "".join(map(column_type, names or [""] * width, columns))[:width]


def _commented_header(
    sample: Sample, separator: str, width: int, is_sure: bool | None
) -> tuple[str, ...] | None:
    """As numpy.savetxt writes one. With spaces between them, any remark might have as many words."""
    (cells,) = rows_of(Strings.of([sample.last_comment.lstrip("# ")]), separator)
    is_likely = is_sure or (separator != " " and width > 1) or {"id", "label"} & set(map(str.lower, cells))
    return tuple(cells) if is_likely and len(cells) == width and is_words(cells) else None


def _with_last_gaps(sample: Sample, separator: str) -> list[list[str]]:
    """A record whose last cells are empty is as wide as the others. A title above them stays short."""
    rows = sample.rows(separator)
    width, has_started = max(map(len, rows)), False
    padded = []
    for line, row in zip(sample.lines, rows, strict=True):
        has_started |= len(row) == width or any(map(is_number, row[1:]))
        has_all = has_started and separator.strip(" ") and line.endswith(separator * (width - len(row)))
        padded.append(row + [""] * (width - len(row)) if has_all else row)
    return padded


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


def _decimal_mark(rows: list[list[str]], separator: str, name: str) -> tuple[str, bool]:
    """The decimal mark, and whether the other one marks thousands. 1,234 alone shows neither."""
    votes, grouping, unclear = Counter[str](), set(), []
    for cell in (cell for row in rows for cell in row if ("," in cell or "." in cell) and is_number(cell)):
        grouped = GROUPED.fullmatch(cell)
        if grouped and (grouped[2] or grouped[3]):
            votes[grouped[3][0] if grouped[3] else "," if grouped[1] == "." else "."] += 1
            grouping.add(grouped[1])
        elif grouped:
            unclear.append(cell)
        else:
            votes["," if "," in cell else "."] += 1
    with_commas = [cell for cell in unclear if "," in cell]
    if not votes and with_commas and separator != ";":
        raise InputError(
            f"{name}: the comma in {with_commas[0]!r} may mark decimals or thousands; --decimal says which"
        )
    if not votes and unclear and separator == ";":  # A column of decimals would have written 950 as 950,000.
        for column in itertools.zip_longest(*rows, fillvalue=""):
            if (cells := sorted(set(column) & set(unclear))) and any(map(str.isdecimal, column)):
                raise InputError(
                    f"{name}: the mark in {cells[0]!r} may be for decimals or thousands; --decimal says which"
                )
    decimal, other = ",." if votes[","] >= max(votes["."], 1) or (not votes and with_commas) else ".,"
    return decimal, other in grouping or (not votes[other] and sum(other in cell for cell in unclear) > 1)


def _check_numbered_header(header: list[str], below: list[list[str]], name: str) -> None:
    """A first row of whole numbers that counts from 1, or lies among the values below, may as well be a record."""
    if not all(cell.isdecimal() for cell in header) or header == list(map(str, range(len(header)))):
        return
    values = [as_number(cell.replace(",", ".")) or 0 for row in below for cell in row]
    if header[:2] == ["1", "2"] or min(values) <= int(header[0]) <= int(header[-1]) <= max(values):
        raise InputError(
            f"{name}: its first row, {', '.join(header[:5])}, may be a header or a record; give --header or --no-header"
        )
