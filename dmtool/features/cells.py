"""Reads the feature columns of a batch: what kind each is, and its numbers with their gaps."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.features.dates import DateForm, example_of, read_dates
from dmtool.features.matrices import LARGEST_VALUE, largest_magnitude
from dmtool.features.terms import Terms
from dmtool.io import Batch, Request, Schema, Strings
from dmtool.io.columns import NUMBER, Cells, is_gap
from dmtool.io.formats.number_cells import take_words
from dmtool.io.schema import CATEGORIES, NUMBERS, TEXTS, VECTORS, quoted_column

COLUMNS_HINT = "; --columns, --id-column and --header say what a table holds"
CELLS_HINT = "; --categorical, --columns, --id-column and --header say what a table holds"

# A message quotes at most this many characters of a cell.
MAX_QUOTED_CHARACTERS = 40

# A column of numbers has only a few distinct words, such as NA, null, true and false. One with more than this is not
# parsed at all, which saves the time for a column of names.
MAX_WORDS_AMONG_NUMBERS = 8

# This is how a text table spells the booleans that JSON, Parquet and data frames hold as 1 and 0.
_BOOLEANS = ("true", "false")


def column_kinds(
    schema: Schema,
    features: Sequence[int],
    text_columns: Collection[int] = (),
    categorical: Collection[int] = (),
    dates: Collection[int] = (),
) -> str:
    """Return a letter for each feature column that says how it is encoded: NUMBERS, CATEGORIES or TEXTS.

    Text that the user did not name in `text_columns` is read as categories, unless it is all that the table has.
    So is an id or a date that the user asked for. `as_numbers` may yet show that such a column holds numbers.
    The columns in `categorical` are categories whatever they hold, and those in `dates` are numbers.
    """
    text_columns = set(text_columns)
    categorical = set(categorical)
    require(not text_columns & categorical, "--text-column and --categorical name the same column")
    types = [CATEGORIES if column in categorical else schema.types[column] for column in features]
    beside_dates = {
        column_type for column, column_type in zip(features, types, strict=True) if column not in dates
    }
    if beside_dates == {TEXTS} and not text_columns:
        text_columns = set(features) - set(dates)
    require(
        VECTORS not in types, f"{schema.source}: a column of vectors must be the only feature{COLUMNS_HINT}"
    )

    kinds = []
    for column, column_type in zip(features, types, strict=True):
        if column in text_columns:
            kinds.append(TEXTS)
        else:
            kinds.append(NUMBERS if column_type == NUMBERS or column in dates else CATEGORIES)
    return "".join(kinds)


def request_cells(
    schema: Schema, number_columns: Sequence[int], other_columns: Collection[int], hint: str = CELLS_HINT
) -> Request:
    """Return the request for a batch from which `read_numbers` can take `number_columns`.

    The batch also has `other_columns` as they are. `hint` ends the message about a word among the numbers.
    """
    # A text table gives a column either as numbers or as text, and any format gives a partition only as text.
    partitions = set(range(schema.width - schema.partitions, schema.width))
    as_text = {*other_columns, *partitions.intersection(number_columns)}
    parsed_by_decoder = [column for column in number_columns if column not in as_text]
    return Request(parsed_by_decoder, sorted(as_text), hint, allows_gaps=True)


def read_numbers(batch: Batch, request: Request, columns: Sequence[int]) -> float:
    """Put these columns into `batch.numbers`, with NaN for each gap, and reject the records that have worse.

    A record is bad if it has a number that is infinite or too large, or a word that is no sign of a gap and that the
    request does not allow. Truth values count as 1 and 0. `request` is the one with which the batch was read.

    Returns:
        The largest magnitude in the good records.
    """
    # Any of the columns that had to be requested as text are parsed here.
    if len(request.numbers) < len(columns):
        parsed = dict(zip(request.numbers, batch.numbers.T, strict=True))
        batch.numbers = np.stack(
            [parsed[column] if column in parsed else parse_numbers(batch, column) for column in columns],
            axis=1,
        )
        batch.stored = None  # The numbers can no longer be used where they lie in the input file.

    largest = largest_magnitude(batch.numbers)
    if largest <= LARGEST_VALUE:  # This is false if there is a NaN.
        return largest

    _reject_huge_numbers(batch, columns)
    for place in np.flatnonzero(np.isnan(batch.numbers).any(axis=0)).tolist():
        _reject_words(batch, request, columns[place], np.flatnonzero(np.isnan(batch.numbers[:, place])))
    return largest_magnitude(np.nan_to_num(batch.numbers[batch.is_good]))


def read_date_column(batch: Batch, request: Request, column: int, form: DateForm) -> Array:
    """Return a column's dates as numbers, with NaN for gaps. Any other cell is like a word among numbers."""
    cells = batch.texts(column)
    years, is_unreadable = read_dates(cells, batch.schema, form)
    rows = np.flatnonzero(is_unreadable)
    if column in request.may_have_words and len(rows):
        batch.words[column] = (batch.positions[rows], cells[rows])
        return years

    def explain(row: int) -> str:
        cell = start_of_cell(cells, row)
        return f"{quoted_column(batch.schema, column)} holds {cell!r}, which is not {example_of(form)}"

    batch.reject(rows, explain)
    return years


def words_among_numbers(batch: Batch, column: int) -> Terms:
    """Return the words in a column of numbers as categories. The batch must have dropped its bad records."""
    positions, words = batch.words[column]
    is_kept = np.isin(positions, batch.positions)
    rows = batch.positions.searchsorted(positions[is_kept]).astype(np.int32)
    return replace(Terms.of_categories(words[is_kept]), rows=rows)


def parse_numbers(batch: Batch, column: int) -> Array:
    """Return the numbers of a column that was read as text, with NaN for whatever is none."""
    return Cells.of(batch.texts(column)).numbers(batch.schema.decimal, batch.schema.has_thousands)


def start_of_cell(cells: Strings, row: int) -> str:
    """Return as much of a cell as a message quotes."""
    return cells.raw(row).decode()[:MAX_QUOTED_CHARACTERS]


def start_with_letters(spellings: Strings) -> Array:
    """Return a mask of the spellings whose first character is no digit, sign, point or space, without parsing them."""
    # All of those come no later than "9" in ASCII.
    return spellings.data[spellings.starts] > ord("9")


def as_numbers(schema: Schema, spellings: Strings) -> Array | None:
    """Return the numbers that a column's distinct spellings stand for, with NaN for gaps, or None if any is a word.

    The sniffer takes a column for categories if its first rows are all gaps, or if it holds booleans.
    """
    starts_with_letter = start_with_letters(spellings)
    if np.count_nonzero(starts_with_letter) > MAX_WORDS_AMONG_NUMBERS:
        return None
    numbers = Cells.of(spellings).numbers(schema.decimal, schema.has_thousands)
    # Yes and no parse as numbers too, but they are words in every format, and so stay categories.
    words = spellings[~np.isfinite(numbers) | starts_with_letter].tolist()
    return numbers if all(is_gap(word) or word.strip().lower() in _BOOLEANS for word in words) else None


def _reject_huge_numbers(batch: Batch, columns: Sequence[int]) -> None:
    is_huge = np.abs(batch.numbers.astype(np.float64)) > LARGEST_VALUE

    def explain(row: int) -> str:
        column = quoted_column(batch.schema, columns[is_huge[row].argmax()])
        return f"{column} is infinite, or over the limit of {LARGEST_VALUE}"

    batch.reject(np.nonzero(is_huge)[0], explain)


def _reject_words(batch: Batch, request: Request, column: int, rows: Array) -> None:
    """Among the `rows` that have no number in this column, reject those with neither a gap nor an allowed word."""
    # The decoders of text tables and of Arrow have already rejected the words in the columns that they parsed.
    if column not in batch.columns or (batch.columns[column].kinds() == NUMBER).all():
        return
    cells = batch.texts(column)
    spellings, codes = cells[rows].categories()
    rows = rows[np.array([not is_gap(spelling) for spelling in spellings], bool)[codes]]
    is_allowed = take_words(batch, request, column, rows, cells)

    def explain(row: int) -> str:
        cell = start_of_cell(cells, row)
        return f"{quoted_column(batch.schema, column)} holds {cell!r}, which is not a number{request.hint}"

    batch.reject(rows[~is_allowed], explain)
