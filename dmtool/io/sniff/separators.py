"""Which mark parts the cells of a sample's lines."""

import re
from collections import Counter
from typing import NamedTuple

from dmtool.io.columns import NUMBER_PATTERN, is_number
from dmtool.io.sniff.sample import MAX_TITLE_LINES, Sample, is_words

# The marks are tried in this order. The comma is last, since it also occurs inside numbers and prose.
_TABLE_SEPARATORS = "\t;|,"

# Only so many of a line's cells are looked at, since a row may have a million.
_CHECKED_CELLS = 50

# The start of a cell such as `5 2.1`, which shows that white space parts the numbers.
_SEVERAL_NUMBERS = re.compile(rf"{NUMBER_PATTERN}\s+{NUMBER_PATTERN}(\s|$)")

# A line's first cell, which may be quoted, and then the `mark` after it and the `rest`.
_ID_AND_REST = re.compile(r'(?:"[^"]*"|[^\s,;|]*)(?P<mark>[\s,;|])(?P<rest>.*)')


class ListSeparators(NamedTuple):
    """The marks in lines of an id and a list: the one after the id, and the one between the list's items."""

    after_id: str
    between_items: str


def table_separator(sample: Sample) -> str:
    """Return a table's separator, which is the first mark that parts most lines alike. A space is any white space."""
    later_lines = sample.lines[len(sample.lines) // 2 :]  # The earlier ones may be titles.
    for mark in _TABLE_SEPARATORS:
        if any(mark in line for line in later_lines) and _parts_cells(sample, mark):
            return mark

    # Spaces part numbers, but they do not part the words of a lone column of prose.
    rows = [line.split(maxsplit=_CHECKED_CELLS)[:_CHECKED_CELLS] for line in later_lines]
    has_spaced_numbers = any(is_number(word) for row in rows if len(row) > 1 for word in row)
    has_single_words = all(len(row) == 1 for row in rows)
    return " " if has_spaced_numbers or has_single_words else "\t"


def list_separators(sample: Sample) -> ListSeparators:
    """Return the marks of lines that each have an id and then a list of any length."""
    # A bare id shows nothing, so only the longer half of the lines is looked at.
    longer_lines = sorted(sample.lines, key=len, reverse=True)[: len(sample.lines) // 2 + 1]
    matches = (_ID_AND_REST.match(line.strip()) for line in longer_lines)
    lines = [line for line in matches if line is not None]

    # A tab in every line follows the id, even where the id itself has a space or a comma.
    if all("\t" in line[0] for line in lines) and any(line["mark"] != "\t" for line in lines):
        return ListSeparators("\t", _item_separator([line[0].split("\t", 1)[1] for line in lines]))
    for mark in ",;|":
        if 2 * sum(line["mark"] == mark for line in lines) > len(lines):
            return ListSeparators(mark, mark)
    return ListSeparators(" ", _item_separator([line["rest"] for line in lines]))


def _parts_cells(sample: Sample, mark: str) -> bool:
    """Return whether a mark parts all the sample's later lines, or most of them into one number of cells."""
    half = len(sample.lines) // 2
    all_rows = sample.rows(mark)
    lines = sample.lines[half:]
    rows = [row for row, line in zip(all_rows[half:], lines, strict=True) if mark in line]

    # A row does not count if white space parts its numbers, unless it is just as wide as a header.
    header_widths = {len(cells) for cells in all_rows[:MAX_TITLE_LINES] if _may_be_header(cells)}
    parted = [row for row in rows if len(row) in header_widths or not _has_spaced_numbers(row)]
    most_of_one_width = max(Counter(map(len, parted)).values(), default=0)
    parts_all_lines = len(parted) == len(lines)
    parts_most_alike = 2 * most_of_one_width > len(lines)
    if not (parts_all_lines or parts_most_alike):
        return False

    # In `1,2,3;` the mark only ends lines, whose cells commas part.
    only_ends_lines = mark != "," and all(len(row) == 1 and "," in row[0] for row in rows)
    return not only_ends_lines


def _may_be_header(cells: list[str]) -> bool:
    return is_words(cells) and not any(_SEVERAL_NUMBERS.match(cell) for cell in cells)


def _has_spaced_numbers(row: list[str]) -> bool:
    """Return whether all but two of a row's cells, and at least one, have several numbers.

    That is so if `1,5 2,5 3,5` is parted by its commas, or a label and its vector are parted by their tab.
    """
    cells = row[:_CHECKED_CELLS]
    return sum(bool(_SEVERAL_NUMBERS.match(cell)) for cell in cells) >= max(len(cells) - 2, 1)


def _item_separator(lists: list[str]) -> str:
    """Return a comma if most of the lists are like `1,2,3` or `[1, 2, 3]`, and else a space."""
    with_commas = 0
    for items in lists:
        if items.count(",") > 1 and all(word.endswith(",") for word in items.split()[:-1]):
            with_commas += 1
    return "," if 2 * with_commas > len(lists) else " "
