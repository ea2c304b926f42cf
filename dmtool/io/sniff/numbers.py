"""Which mark a table's numbers have before their fractions, and whether the other one groups thousands."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dmtool.errors import InputError
from dmtool.io.columns import GROUPED, bare_number, is_number
from dmtool.io.formats.base import InputSpec
from dmtool.io.schema import Schema

_OTHER_MARK = {".": ",", ",": "."}


class NumberMarks(NamedTuple):
    """How a table spells its numbers.

    Attributes:
        decimal: The mark before a fraction, which is a point or a comma.
        has_thousands: Whether the other of those two marks groups thousands.
        is_decimal_known: Whether anything gave the decimal mark. Otherwise it is only the default.
    """

    decimal: str
    has_thousands: bool
    is_decimal_known: bool = True


def number_marks(rows: Sequence[Sequence[str]], separator: str, name: str, spec: InputSpec) -> NumberMarks:
    """Return the marks that --decimal says, or else those that most of a table's numbers show, or else a model's.

    Args:
        rows: The cells of the table's first records.
        separator: The table's separator.
        name: What messages call the table.
        spec: Has the user's options, and any model's mark.

    Raises:
        InputError: If only numbers such as `1,234` have marks, and the separator does not settle them.
    """
    if spec.options.decimal:
        return NumberMarks(spec.options.decimal, has_thousands=True)

    decimal_votes = Counter[str]()
    thousands_marks = set()
    unclear = []
    for cell in map(bare_number, itertools.chain.from_iterable(rows)):
        if ("," not in cell and "." not in cell) or not is_number(cell):
            continue
        grouped = GROUPED.fullmatch(cell)
        if grouped is None:  # As in 0,25 or 3.1416, the mark cannot be one of thousands.
            decimal_votes["," if "," in cell else "."] += 1
            continue
        thousands_mark, further_groups, fraction = grouped.groups()
        if fraction:  # As in 1,234.5.
            decimal_votes[fraction[0]] += 1
            thousands_marks.add(thousands_mark)
        elif further_groups:  # As in 1,234,567.
            decimal_votes["," if thousands_mark == "." else "."] += 1
            thousands_marks.add(thousands_mark)
        else:
            unclear.append(cell)

    if spec.model_decimal and not decimal_votes[_OTHER_MARK[spec.model_decimal]]:
        return NumberMarks(spec.model_decimal, has_thousands=True)
    if decimal_votes:
        decimal = "," if decimal_votes[","] >= decimal_votes["."] else "."
    else:
        decimal = _decimal_of_unclear(unclear, rows, separator, name)
    other = _OTHER_MARK[decimal]
    # One number such as 1,234 may be a slip. Two show a habit, unless that mark is also used for fractions.
    is_habit = not decimal_votes[other] and sum(other in cell for cell in unclear) > 1
    return NumberMarks(
        decimal,
        has_thousands=other in thousands_marks or is_habit,
        is_decimal_known=bool(decimal_votes or unclear),
    )


def with_marks_of_strings(
    schema: Schema, strings: Sequence[str], has_fractions: bool, spec: InputSpec
) -> Schema:
    """Return the schema of a typed format, with the marks of the numbers that it spells in strings.

    Where the marks are unclear or mixed, the point stays, and a cell that does not fit it is a bad record. The table
    is not refused here, since the job may never read those columns.

    Args:
        schema: The schema of JSON Lines or of an Arrow table.
        strings: The first strings of the columns whose type is number.
        has_fractions: Whether the table also has real numbers with fractions, which always print with a point.
        spec: Has the user's options, and any model's mark.
    """
    try:
        marks = number_marks([[string.strip() for string in strings]], "", schema.source, spec)
    except InputError:
        return schema
    if marks.decimal == "," and has_fractions:
        return schema
    return replace(schema, **marks._asdict())


def _decimal_of_unclear(unclear: list[str], rows: Sequence[Sequence[str]], separator: str, name: str) -> str:
    """Return the decimal mark of a table whose only marks are in `unclear` numbers, such as 1,234 or 1.234."""
    with_commas = [cell for cell in unclear if "," in cell]
    if separator != ";":
        if with_commas:
            raise _unclear_mark("comma", with_commas[0], name)
        return "."

    # Semicolons are the custom where the comma is the decimal mark, so there a point may well mark thousands.
    with_points = [cell for cell in unclear if "." in cell]
    if with_points:
        raise _unclear_mark("point", with_points[0], name)
    if not with_commas:
        return "."
    # Even a comma is in doubt if its column also has whole numbers: with three decimals, 950 would be 950,000.
    for column in itertools.zip_longest(*rows, fillvalue=""):
        marked = sorted(set(column) & set(with_commas))
        if marked and any(cell.isdecimal() for cell in column):
            raise _unclear_mark("comma", marked[0], name)
    return ","


def _unclear_mark(mark: str, cell: str, name: str) -> InputError:
    return InputError(
        f"{name}: the {mark} in {cell!r} may mark decimals or thousands; give the decimal mark with --decimal"
    )
