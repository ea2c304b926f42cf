"""Parses the logs that have named columns: text tables, JSON Lines, Parquet and data frames."""

from typing import NamedTuple, cast

import numpy as np

from dmtool.engine import Array
from dmtool.features.cells import read_numbers, request_cells
from dmtool.io import Batch, Numbering, Request, Schema, Strings
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Column
from dmtool.io.formats.jsonl import Json
from dmtool.io.schema import NUMBERS
from dmtool.io.times import explain_unreadable, read_times
from dmtool.jobs.bandit.kernels.events import NO_ARM
from dmtool.jobs.bandit.logs.columns import USUAL_NAMES, LogColumns
from dmtool.jobs.bandit.logs.counts import refuse_counts
from dmtool.jobs.bandit.logs.events import NO_ID, NO_POOL, ParsedBatch, arm_name, make_events, reward_for
from dmtool.jobs.bandit.logs.table_contexts import ContextReader
from dmtool.jobs.bandit.settings import CHOICE_PREFIX
from dmtool.kernels.hashing import factorise

CATEGORICAL_HINT = "; --categorical names columns of categories"

# This stands in place of a cell's kind where a JSON record lacks the key, which is not the same as a null.
_ABSENT = -1


class _ParsedPools(NamedTuple):
    """The pool of each record, as the fields of `EventArrays` with these names have them."""

    pool_codes: Array
    pool_offsets: Array
    pool_arms: Array


def cells_to_read(schema: Schema, columns: LogColumns) -> Request:
    """Return the request for the cells that `parse_table` needs."""
    used = sorted({*columns.features, *columns.roles.values(), *columns.policies.values()})
    # Unless it is a feature, nothing depends on this column, so it is read as text, in which no cell is bad.
    only_counts = [] if columns.counts is None or columns.counts in used else [columns.counts]
    if not schema.format.cells_are_text:
        return Request(columns=sorted(used + only_counts), hint=CATEGORICAL_HINT)

    # A text table's numbers are parsed as its cells are found, which is quicker. Ids must stay as they are spelled.
    as_spelled = set(columns.categorical)
    as_spelled.update(column for role, column in columns.roles.items() if role in ("action", "pool", "id"))
    as_spelled.update(column for name, column in columns.policies.items() if name.startswith(CHOICE_PREFIX))
    numbers = {column for column in used if schema.types[column] == NUMBERS} - as_spelled
    if "propensity" in columns.roles:
        numbers.add(columns.roles["propensity"])
    return request_cells(schema, sorted(numbers), set(used + only_counts) - numbers, CATEGORICAL_HINT)


def parse_table(batch: Batch, request: Request, columns: LogColumns) -> ParsedBatch:
    """Return an event for each record of a batch that was read with `cells_to_read`, and reject the bad records."""
    for column, numbers in zip(request.numbers, batch.numbers.T, strict=True):
        batch.columns[column] = Column.of(numbers)
    if batch.schema.format.has_keyed_records:
        _merge_synonyms(batch, columns)
    if not batch.schema.format.cells_are_text:
        _parse_numbers_in_strings(batch, columns)

    reader = ContextReader(batch, columns, width=None)
    ids = _hashed_ids(batch, columns)
    arms = Numbering()
    shown = _shown_arms(batch, columns, ids, arms)
    pools = _pools(batch, columns, arms)
    contexts = reader.contexts(is_event=shown != NO_ARM)

    times, time_fault = _times(batch, columns)
    # A cell that holds no number is given an infinite one, so that `reject_bad_events` rejects its record.
    rewards = _numbers(batch, columns.roles.get("reward"), if_no_number=np.inf)
    events = make_events(
        times=times,
        shown=shown,
        rewards=reward_for(rewards) if columns.has_costs else rewards,
        propensities=_numbers(batch, columns.roles.get("propensity"), if_no_number=np.inf),
        **pools._asdict(),
        feature_offsets=contexts.rows.offsets,
        features=contexts.rows.indices,
        values=contexts.rows.values,
    )
    choices = Numbering()
    policy_columns = {
        policy: _policy_column(batch, policy, column, shown != NO_ARM, choices)
        for policy, column in columns.policies.items()
    }
    parsed = ParsedBatch(
        events,
        list(arms),
        contexts.features,
        contexts.width,
        required=contexts.required,
        ids=ids,
        has_unconfirmed_ids=columns.has_unconfirmed_ids,
        policy_columns=policy_columns,
        choices=list(choices),
        time_fault=time_fault,
    )
    if columns.counts is not None:
        refuse_counts(
            parsed, _numbers(batch, columns.counts), columns.names[columns.counts], batch.schema.source
        )
    return parsed


def parse_requests(batch: Batch, columns: LogColumns, width: int | None) -> ParsedBatch:
    """Return an event with no shown arm for each request. `width` is the length that a list of features must have."""
    _merge_synonyms(batch, columns)
    contexts = ContextReader(batch, columns, width).request_contexts()
    arms = Numbering()
    pools = _pools(batch, columns, arms)
    unknown = np.full(len(batch), np.nan)
    events = make_events(
        times=unknown,
        shown=np.full(len(batch), NO_ARM),
        rewards=np.zeros(len(batch)),
        propensities=unknown,
        **pools._asdict(),
        feature_offsets=contexts.rows.offsets,
        features=contexts.rows.indices,
        values=contexts.rows.values,
    )
    return ParsedBatch(events, list(arms), contexts.features, contexts.width)


def _merge_synonyms(batch: Batch, columns: LogColumns) -> None:
    """Let a JSON record that lacks a role's key have another of its usual names, as when two files were joined."""
    for role, column in columns.roles.items():
        if (role == "reward" and columns.has_costs) or (role == "time" and columns.needs_times):
            continue
        if role == "id" and columns.is_id_named:  # Another key, such as `id`, may then be the visitor's.
            continue
        for synonym in batch.schema.named(*USUAL_NAMES[role]):
            if synonym == column or synonym not in batch.columns:
                continue
            others = cast(Json, batch.columns[synonym])
            no_cells = others[np.arange(0)]
            cells = cast(Json, batch.columns.get(column, no_cells))
            is_moved = ~np.isin(others.rows, cells.rows)
            batch.columns[column] = cells.merged(others[is_moved])
            batch.columns[synonym] = others[~is_moved]


def _parse_numbers_in_strings(batch: Batch, columns: LogColumns) -> None:
    """In a column of numbers, read any strings as a text table's cells are: as numbers, gaps or bad records."""
    # A key that the first records lacked has no type, so the types are sliced and not indexed.
    with_strings = [
        column
        for column in columns.features
        if batch.schema.types[column : column + 1] == NUMBERS
        and column not in columns.categorical
        and column in batch.columns
        and (batch.columns[column].kinds() == TEXT).any()
    ]
    if with_strings:
        read_numbers(batch, Request(hint=CATEGORICAL_HINT), with_strings)
        for column, numbers in zip(with_strings, batch.numbers.T, strict=True):
            batch.columns[column] = Column.of(numbers)


def _numbers(batch: Batch, column: int | None, if_no_number: float = np.nan) -> Array:
    """Return a number for each record: NaN if it has no such cell, and `if_no_number` if the cell holds none."""
    numbers = np.full(len(batch), np.nan)
    if column in batch.columns:
        cells = batch.columns[column]
        parsed = cells.numbers()
        numbers[cells.rows] = np.where(np.isnan(parsed), if_no_number, parsed)
    return numbers


def _times(batch: Batch, columns: LogColumns) -> tuple[Array, str | None]:
    """Return each record's time or NaN, and what is wrong with the column if some of it is unreadable.

    If the user named the column, the records with unreadable times are rejected instead.
    """
    times = np.full(len(batch), np.nan)
    column = columns.roles.get("time")
    if column is None or column not in batch.columns:
        return times, None
    cells = batch.columns[column]
    times[cells.rows], is_unreadable = read_times(cells, batch.schema)
    if not is_unreadable.any():
        return times, None

    def explain(record: int) -> str:
        cell = batch.texts(column).raw(record).decode(errors="replace")
        return f"the column {columns.names[column]!r} {explain_unreadable(cell)}"

    unreadable = cells.rows[is_unreadable]
    if columns.needs_times:
        batch.reject(unreadable, explain)
        return times, None
    return times, explain(unreadable[0])


def _hashed_ids(batch: Batch, columns: LogColumns) -> Array | None:
    """Return the hash of each record's id, without the .0 that it gets if a table has passed through floats."""
    if "id" not in columns.roles:
        return None
    ids = batch.texts(columns.roles["id"])
    data, starts, ends = ids.spans
    has_suffix = (ids.lengths > len(".0")) & (data[ends - 2] == ord(".")) & (data[ends - 1] == ord("0"))
    return Strings(data, starts, np.where(has_suffix, ends - len(".0"), ends)).hashes()


def _shown_arms(batch: Batch, columns: LogColumns, ids: Array | None, arms: Numbering) -> Array:
    """Return each record's shown arm. A record with an id and no such key is feedback, and gets NO_ARM."""
    column = columns.roles.get("action")
    texts = batch.texts(column)
    kinds = batch.kinds(column, absent=_ABSENT)
    batch.reject((kinds == LIST) | (kinds == OBJECT), "the shown article is a list or an object")

    has_arm = texts.lengths > 0
    lacks_arm = ~has_arm
    if ids is not None:
        is_feedback = (kinds == _ABSENT) & (ids != NO_ID)
        lacks_arm &= ~is_feedback
    batch.reject(lacks_arm, "the shown article is missing")

    shown = np.full(len(batch), NO_ARM)
    shown[has_arm] = _arm_numbers(texts[has_arm], arms)
    return shown


def _pools(batch: Batch, columns: LogColumns, arms: Numbering) -> _ParsedPools:
    """Parse each distinct pool once, and reject the records whose pool is no list of ids."""
    pool_codes = np.full(len(batch), NO_POOL)
    column = columns.roles.get("pool")
    if column not in batch.columns:
        return _ParsedPools(pool_codes, np.zeros(1, np.int64), np.empty(0, np.int32))

    cells = batch.columns[column]
    cells = cells[cells.kinds() != MISSING]
    first_cells, codes = factorise(cells.texts().hashes())
    pool_codes[cells.rows] = codes
    distinct = cells[first_cells]
    offsets, items = distinct.items()

    is_bad_pool = (np.diff(offsets) == 0) | (distinct.kinds() == OBJECT)
    item_kinds = items.kinds()
    bad_items = np.flatnonzero((item_kinds != NUMBER) & (item_kinds != TEXT))
    is_bad_pool[offsets.searchsorted(bad_items, "right") - 1] = True
    batch.reject(cells.rows[is_bad_pool[codes]], "the pool is not a list of articles")
    return _ParsedPools(pool_codes, offsets, _arm_numbers(items.texts(), arms))


def _policy_column(batch: Batch, policy: str, column: int, is_event: Array, choices: Numbering) -> Array:
    """Return a fixed policy's choices or probabilities, and reject the events that lack one."""
    if policy.startswith(CHOICE_PREFIX):
        texts = batch.texts(column)
        batch.reject(is_event & (texts.lengths == 0), f"{policy} is missing")
        return _arm_numbers(texts, choices)
    probabilities = _numbers(batch, column)
    is_probability = (probabilities >= 0) & (probabilities <= 1)
    batch.reject(is_event & ~is_probability, f"{policy} is missing or outside [0, 1]")
    return probabilities


def _arm_numbers(ids: Strings, arms: Numbering) -> Array:
    """Return the number of each id's arm, and add the new arms to `arms`."""
    spellings, codes = ids.categories()
    return arms.of(map(arm_name, spellings))[codes]
