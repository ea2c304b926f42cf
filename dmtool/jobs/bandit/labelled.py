"""A log from a labelled table: the classes are the articles, and the right one earns a click."""

import csv
import io

import numpy as np

from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.io import Columns, Output, Strings
from dmtool.io.labels import Classes
from dmtool.io.small import read_small_table
from dmtool.jobs.bandit.logs.fields import USUAL_NAMES
from dmtool.jobs.bandit.simulate import Simulated
from dmtool.options import Options

BATCH_ROWS = 10_000


def log_from_table(
    engine: Engine, path: str, options: Options, events: int | None, seed: int, output: Output
) -> Simulated:
    """A CSV log of the rows in random order, each once, or again and again for more events."""
    columns = Columns(label=options.label_column, is_labelled=True)
    schema, table = read_small_table(engine, path, options, lambda schema: columns.select(schema).label)
    selection, write = columns.select(schema), output.write
    classes = Classes.of(Strings.of(row[selection.label or 0] for row in table))
    require(len(classes.names) > 1, f"every row has the label {classes.names[0]!r}; see --label-column")
    taken = {name for part, names in USUAL_NAMES.items() for name in names if part != "id"} | {"constant"}
    names = [
        f"{name}_" if name.lower() in taken else name
        for name in selection.names or [f"x{c}" for c in selection.features]
    ]
    rows = [[row[column] for column in selection.features] for row in table]
    rng, total, clicks = np.random.default_rng(seed), len(rows) if events is None else events, 0

    write(_csv([("action", "reward", "constant", *names)]))
    for done in range(0, total, len(rows)):
        for order in np.array_split(rng.permutation(len(rows))[: total - done], len(rows) // BATCH_ROWS + 1):
            actions = rng.integers(len(classes.names), size=len(order))
            rewards = (actions == classes.codes[order]).astype(int)
            write(
                _csv(
                    [
                        (classes.names[a], r, 1, *rows[row])
                        for a, r, row in zip(actions, rewards, order, strict=True)
                    ]
                )
            )
            clicks += int(rewards.sum())
    return Simulated(total, len(classes.names), clicks, 1 / len(classes.names), 1.0)


def _csv(rows: list[tuple[object, ...]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
