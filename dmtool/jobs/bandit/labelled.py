"""A log from a labelled table: the classes are the articles, and the right one earns a click."""

import csv
import io
from collections.abc import Callable

import numpy as np

from dmtool.errors import require
from dmtool.formats.columns import Columns
from dmtool.formats.labels import Classes
from dmtool.formats.logs.fields import USUAL_NAMES
from dmtool.formats.small import SmallTable
from dmtool.formats.strings import Strings
from dmtool.jobs.bandit.simulate import Summary

BATCH_ROWS = 10_000


def log_from_table(
    table: SmallTable, label: str | None, events: int | None, seed: int, write: Callable[[bytes], object]
) -> Summary:
    """A CSV log of the rows in random order, each once, or again and again for more events."""
    selection = Columns(label=label, is_labelled=True).select(table.header)
    assert selection.label is not None
    classes = Classes.of(Strings.of(table.texts(selection.label)))
    require(len(classes.names) > 1, f"every row has the label {classes.names[0]!r}; see --label-column")
    taken = {name for names in USUAL_NAMES.values() for name in names} | {"constant"}
    names = [
        f"{name}_" if name.lower() in taken else name
        for name in selection.names or [f"x{c}" for c in selection.features]
    ]
    rows = list(zip(*(table.columns[column] for column in selection.features), strict=True))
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
    return Summary(total, len(classes.names), clicks, 1 / len(classes.names), 1.0)


def _csv(rows: list[tuple[object, ...]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
