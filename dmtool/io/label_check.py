"""Whether a table's first column may be taken for its labels, when nothing names them."""

import re
from collections import Counter

from dmtool.errors import InputError
from dmtool.io.batch import Request
from dmtool.io.columns import as_number, is_missing
from dmtool.io.schema import CATEGORIES, LABEL_NAMES, Schema
from dmtool.io.selection import Selection
from dmtool.io.splits import Split

FEW_CLASSES = 10
MOST_CANDIDATES = 20

_LABEL_LIKE_NAME = re.compile(
    r"(?i)(.*[_ .])?(label|class|target|outcome|result|diagnosis|survived|churn|exited|species|variety|category|type"
    r"|quality|default|fraud|spam|y)(_\w+)?"
)


def check_first_column(split: Split, selection: Selection) -> None:
    """Refuses where another column is likelier: the last, one named like a label, or one of categories."""
    schema, first = split.schema, selection.label
    if first is None or first >= schema.width or first in schema.named(*LABEL_NAMES) or selection.is_list:
        return
    partitions = range(schema.width - schema.partitions, schema.width)
    named = [column for column in (*selection.features, *partitions) if _is_named(schema, column)]
    worded = [column for column in selection.features if schema.types[column] == CATEGORIES]
    others = list(dict.fromkeys([*named, selection.features[-1], *worded]))[:MOST_CANDIDATES]
    batch = next(split.batches(Request(columns=[first, *others])))
    is_likely = {
        column: _looks_like_labels(Counter(batch.texts(column)[:20_000].tolist()))
        for column in (first, *others)
    }
    # A first column of words is the documented layout. One of small numbers gives way only to a telling name,
    # or to the table's only words, in its last column.
    if is_likely[first]:
        telling = named + worded * (worded == selection.features[-1:])
        others = [] if _is_named(schema, first) or schema.types[first] == CATEGORIES else telling
    for column in (column for column in others if is_likely[column] and column != first):
        name, hint = (
            (repr(schema.names[column]), schema.names[column]) if schema.names else (column + 1, column + 1)
        )
        raise InputError(
            f"{schema.source}: the labels are in the first column by default, but column {name} looks more like them; "
            f"give --label-column {hint}, or --label-column {first + 1}"
        )


def _is_named(schema: Schema, column: int) -> bool:
    return bool(schema.names and _LABEL_LIKE_NAME.fullmatch(schema.names[column]))


def _looks_like_labels(counts: Counter[str]) -> bool:
    """Words that repeat, a few whole numbers, or classes numbered from 0 or 1, which do not thin out as counts do."""
    values = {
        as_number(cell.replace(",", ".")): count for cell, count in counts.items() if not is_missing(cell)
    }
    if len(counts) > max(counts.total() / 2, 2):
        return False
    if None in values or len(values) <= 2:
        return True
    numbers = sorted(number or 0.0 for number in values)
    if not all(number.is_integer() for number in numbers):
        return False
    mean = sum((number or 0) * count for number, count in values.items()) / sum(values.values())
    is_numbered = numbers[0] in (0, 1) and numbers[-1] < 1.5 * len(numbers) and mean > 0.35 * numbers[-1]
    return len(numbers) <= FEW_CLASSES or is_numbered
