"""The columns by which rows are split for a test: each row's group, and its time."""

import numpy as np

from dmtool.engine import Array
from dmtool.features.terms import GAP_HASH, Terms
from dmtool.io import Batch
from dmtool.io.schema import quoted_column
from dmtool.io.times import DateOrder, explain_unreadable, read_times

# A group is known by this many bits of its hash, which a float holds exactly. A collision only keeps two together.
FLOAT_BITS = 53


def read_groups(batch: Batch, column: int) -> Array:
    """Return a number for each record's group, and reject the records that have none.

    Spellings are one group where they would be one category, so that `P17` and `p17 ` cannot land on both sides.
    """
    terms = Terms.of_categories(batch.texts(column))
    hashes = terms.hashes[terms.codes]
    batch.reject(hashes == GAP_HASH, f"the group in {quoted_column(batch.schema, column)} is missing")
    return (hashes >> np.uint64(64 - FLOAT_BITS)).astype(np.float64)


def read_record_times(batch: Batch, column: int, order: DateOrder) -> Array:
    """Return each record's time, and reject the records whose time is missing or unreadable."""
    name = quoted_column(batch.schema, column)
    times = np.full(len(batch), np.nan)
    if column in batch.columns:
        cells = batch.columns[column]
        times[cells.rows], is_unreadable = read_times(cells, batch.schema, order)

        def explain(record: int) -> str:
            cell = batch.texts(column).raw(record).decode(errors="replace")
            return f"{name} {explain_unreadable(cell)}"

        batch.reject(cells.rows[is_unreadable], explain)
    batch.reject(~np.isfinite(times), f"the time in {name} is missing")
    return times
