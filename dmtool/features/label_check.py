"""Refuses to take a table's first column for its labels, where nothing names them and that column cannot hold them."""

from collections import Counter

from dmtool.errors import InputError
from dmtool.features.choice import ColumnChoice
from dmtool.features.roles import ColumnRoles, guessed_id_columns
from dmtool.io import Request, Schema, Split
from dmtool.io.columns import as_number, is_missing
from dmtool.io.schema import CATEGORIES, DATES, LABEL_NAMES, quoted_column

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


def refuse_id_as_label(schema: Schema, roles: ColumnRoles, choice: ColumnChoice) -> None:
    """Refuse a default label that is first only because an id or a date was passed over. The next is rarely meant."""
    if not _is_default_label(schema, roles):
        return
    assert roles.label is not None
    # A column that the user has given another role is not the first column in this sense.
    named = {column for column, role in roles.by_column().items() if role not in ("id", "feature")}
    if choice.id and roles.id is not None:
        named.add(roles.id)
    named |= {*(roles.features if choice.features else ()), *choice.categorical_columns(schema)}
    ids = guessed_id_columns(schema)
    for column in range(roles.label):
        if column not in named and (column in ids or schema.types[column] == DATES):
            raise InputError(
                f"{schema.source}: the labels are in the first column by default, but {quoted_column(schema, column)} "
                f"holds {'ids' if column in ids else 'dates'}; --label-column names the labels"
            )


def check_first_column(split: Split, roles: ColumnRoles) -> None:
    """Refuse a default label that does not look like classes, if the last column or one of categories does."""
    schema = split.schema
    if not _is_default_label(schema, roles) or roles.is_list:
        return
    label = roles.label
    assert label is not None

    categorical = [column for column in roles.features if schema.types[column] == CATEGORIES]
    rivals = list(dict.fromkeys([roles.features[-1], *categorical]))[:MAX_CANDIDATES]
    batch = next(split.batches(Request(columns=[label, *rivals])))

    def looks_like_labels(column: int) -> bool:
        return _look_like_labels(Counter(batch.texts(column)[:MAX_SAMPLE_ROWS].tolist()))

    if looks_like_labels(label):
        return
    for column in rivals:
        if column != label and looks_like_labels(column):
            name = schema.names[column] if schema.names else column + 1
            raise InputError(
                f"{schema.source}: the labels are in the first column by default, but column {name!r} looks more "
                f"like them; give --label-column {name}, or --label-column {label + 1}"
            )


def _is_default_label(schema: Schema, roles: ColumnRoles) -> bool:
    """Return whether the label is one of the table's columns, and has no heading that says so."""
    label = roles.label
    return label is not None and label < schema.width and label not in schema.named(*LABEL_NAMES)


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
