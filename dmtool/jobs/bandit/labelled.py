"""Makes a log from a labelled table: the classes are the arms, and showing a row its class earns a click."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.errors import require
from dmtool.features.choice import ColumnChoice, assign_roles
from dmtool.features.labels import Classes, missing_labels
from dmtool.features.roles import ColumnRoles
from dmtool.io import Input, Output, Strings
from dmtool.jobs.bandit.logs.columns import USUAL_NAMES
from dmtool.jobs.bandit.logs.small_tables import read_small_table
from dmtool.jobs.bandit.simulate import Simulated
from dmtool.options import Options

# About this many rows are formatted and written at a time, which bounds the memory for their text.
ROWS_PER_WRITE = 10_000


def write_table_log(
    engine: Engine, inputs: Input, options: Options, n_events: int | None, seed: int, output: Output
) -> Simulated:
    """Write a uniform log as CSV, with a row of the table as each event's context.

    Args:
        engine: Reads the table, which must fit in memory.
        inputs: The table.
        options: May name its column of labels.
        n_events: The length of the log, by default that of the table. Each pass over the rows is in a new order.
        seed: Decides the orders and the shown arms.
        output: Receives the log.
    """
    choice = ColumnChoice(label=options.label_column, is_labelled=True)
    schema, table = read_small_table(
        engine, inputs, options, lambda schema: assign_roles(schema, choice).label
    )
    roles = assign_roles(schema, choice)
    label_column = roles.label or 0  # A labelled table always has one, so the 0 is only for the type checker.
    labels = Strings.of(str(row[label_column]) for row in table)
    is_unlabelled = missing_labels(labels)
    require(
        options.skip_bad or not is_unlabelled.any(),
        f"{schema.source}, record {is_unlabelled.argmax() + 1}: the label is missing (--skip-bad skips such records)",
    )
    require(not is_unlabelled.all(), f"{schema.source}: no record has a label; see --label-column")
    table = [table[row] for row in np.flatnonzero(~is_unlabelled)]
    classes = Classes.of(labels[~is_unlabelled])
    n_arms = len(classes.names)
    require(n_arms > 1, f"every row has the label {classes.names[0]!r}; see --label-column")
    contexts = [[_empty_if_gap(row[column]) for column in roles.features] for row in table]
    if n_events is None:
        n_events = len(table)

    # The column `constant` is always 1, and gives a linear policy its intercept.
    output.write(_as_csv([("action", "reward", "constant", *_feature_headings(roles))]))
    rng = np.random.default_rng(seed)
    clicks = 0
    for rows in _shuffled_rows(rng, len(table), n_events):
        shown = rng.integers(n_arms, size=len(rows))
        rewards = (shown == classes.codes[rows]).astype(int)
        events = zip(shown, rewards, rows, strict=True)
        output.write(_as_csv((classes.names[arm], reward, 1, *contexts[row]) for arm, reward, row in events))
        clicks += int(rewards.sum())
    return Simulated(n_events, n_arms, clicks, random_ctr=1 / n_arms, best_ctr=1.0)


def _shuffled_rows(rng: np.random.Generator, n_rows: int, n_events: int) -> Iterator[Array]:
    """Yield `n_events` row numbers, some at a time, from one random permutation after another."""
    for done in range(0, n_events, n_rows):
        rows = rng.permutation(n_rows)[: n_events - done]
        yield from np.array_split(rows, n_rows // ROWS_PER_WRITE + 1)


def _feature_headings(roles: ColumnRoles) -> list[str]:
    """Return the features' headings, with an underscore after any that would give its column another role in a log."""
    reserved = {name for role, names in USUAL_NAMES.items() if role != "id" for name in names} | {"constant"}
    names = roles.names or [f"x{column}" for column in roles.features]
    return [f"{name}_" if name.lower() in reserved else name for name in names]


def _empty_if_gap(cell: float | str) -> float | str:
    return "" if isinstance(cell, float) and math.isnan(cell) else cell


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
