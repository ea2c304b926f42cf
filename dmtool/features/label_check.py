"""Refuses to take a table's first column for its labels, where nothing names them and another column is likelier."""

import re
from collections import Counter

from dmtool.errors import InputError
from dmtool.features.roles import ColumnRoles
from dmtool.io import Request, Schema, Split
from dmtool.io.columns import as_number, is_missing
from dmtool.io.schema import CATEGORIES, LABEL_NAMES

# These two bound the work on a wide or long table.
MAX_CANDIDATES = 20
MAX_SAMPLE_ROWS = 20_000

# Up to this many distinct whole numbers pass for classes, whatever they are.
FEW_CLASSES = 10

# More distinct numbers pass only if they run from 0 or 1 and skip few. As a rule of thumb, the highest must be under
# this many times the number of distinct ones.
MAX_NUMBERING_STRETCH = 1.5

# A column of counts may run so too, but its high values are rare. As a rule of thumb, classes have a mean above this
# share of the highest.
MIN_MEAN_SHARE = 0.35

_LABEL_LIKE_NAME = re.compile(
    r"(?i)(.*[_ .])?(label|class|target|outcome|result|diagnosis|survived|churn|exited|species|variety|category|type"
    r"|quality|default|fraud|spam|y)(_\w+)?"
)


def check_first_column(split: Split, roles: ColumnRoles) -> None:
    """Refuse a default label if the last column, one named like a label or one of categories looks more like it."""
    schema = split.schema
    label = roles.label
    if label is None or label >= schema.width or label in schema.named(*LABEL_NAMES) or roles.is_list:
        return

    last = roles.features[-1]
    partitions = range(schema.width - schema.partitions, schema.width)
    named = [column for column in (*roles.features, *partitions) if _is_named_like_label(schema, column)]
    categorical = [column for column in roles.features if schema.types[column] == CATEGORIES]
    rivals = list(dict.fromkeys([*named, last, *categorical]))[:MAX_CANDIDATES]
    batch = next(split.batches(Request(columns=[label, *rivals])))

    def looks_like_labels(column: int) -> bool:
        return _look_like_labels(Counter(batch.texts(column)[:MAX_SAMPLE_ROWS].tolist()))

    if looks_like_labels(label):
        # A first column of words is the documented layout, so it stands.
        if _is_named_like_label(schema, label) or schema.types[label] == CATEGORIES:
            return
        # One of small numbers gives way only to a telling name, or to the table's only words in its last column.
        rivals = [
            column for column in rivals if column in named or (column == last and categorical == [last])
        ]

    for column in rivals:
        if column != label and looks_like_labels(column):
            name = schema.names[column] if schema.names else column + 1
            raise InputError(
                f"{schema.source}: the labels are in the first column by default, but column {name!r} looks more "
                f"like them; give --label-column {name}, or --label-column {label + 1}"
            )


def _is_named_like_label(schema: Schema, column: int) -> bool:
    return bool(schema.names and _LABEL_LIKE_NAME.fullmatch(schema.names[column]))


def _look_like_labels(cell_counts: Counter[str]) -> bool:
    """Return whether the cells are words that repeat, a few whole numbers, or classes numbered from 0 or 1."""
    if len(cell_counts) > max(cell_counts.total() / 2, 2):
        return False

    number_counts: dict[float, int] = {}
    for cell, count in cell_counts.items():
        if not is_missing(cell):
            number = as_number(cell.replace(",", "."))
            if number is None:
                return True
            number_counts[number] = number_counts.get(number, 0) + count
    if len(number_counts) <= 2:
        return True
    if not all(number.is_integer() for number in number_counts):
        return False
    if len(number_counts) <= FEW_CLASSES:
        return True

    highest = max(number_counts)
    mean = sum(number * count for number, count in number_counts.items()) / sum(number_counts.values())
    is_numbered = min(number_counts) in (0, 1) and highest < MAX_NUMBERING_STRETCH * len(number_counts)
    return is_numbered and mean > MIN_MEAN_SHARE * highest
