"""What the output calls each item: its id, or else its record's position."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Stored, StoredObject
from dmtool.io import Strings, StringTable
from dmtool.io.formatting import spelled
from dmtool.io.scan import record_places


class ShardStarts(NamedTuple):
    """The names of a side's files, and how many records come before each."""

    names: Strings
    first_positions: Array


@dataclass(frozen=True)
class ItemNames:
    """The names of one side's items, for any task to look up.

    Attributes:
        items: The numbers of the side's items.
        ids: Their ids. An item whose id is empty is named by its position.
        skipped: The positions of the bad records, which are no items but still count for the positions of the others.
        first_position: The position of the first record. With an index, it follows those of the earlier batches.
        shards: The side's files, if records are named by their file and their position in it.
    """

    items: range
    ids: StringTable
    skipped: Stored
    first_position: int
    shards: StoredObject[ShardStarts] | None

    def of(self, items: Array) -> Strings:
        """Return the names of some of this side's items."""
        rows = items - self.items.start
        ids = self.ids.load()[rows].packed()
        unnamed = np.flatnonzero(ids.lengths == 0)
        if not len(unnamed):
            return ids

        positions = record_places(rows[unnamed], self.skipped.load())
        if self.shards is None:
            return ids.replaced(unnamed, spelled(self.first_position + positions))
        shards = self.shards.load()
        numbers = shards.first_positions.searchsorted(positions, "right") - 1
        positions_in_shards = spelled(positions - shards.first_positions[numbers])
        return Strings.side_by_side([shards.names[numbers].packed(), positions_in_shards], ["", ":", ""])


def names_of(sides: Sequence[ItemNames], items: Array) -> Strings:
    """Return the names of items that may be on any of the sides. A number that is on none gets an empty name."""
    names = Strings.empty(len(items))
    for side in sides:
        places = np.flatnonzero((items >= side.items.start) & (items < side.items.stop))
        if len(places) == len(items):
            return side.of(items)
        names = names.replaced(places, side.of(items[places]))
    return names
