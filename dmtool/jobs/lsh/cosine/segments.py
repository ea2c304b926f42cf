"""The members of the lists, rounded to bytes and stored in segments of a few megabytes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject, offsets_of, spans
from dmtool.jobs.lsh.cosine.directions import Directions
from dmtool.kernels.codes import Panels
from dmtool.kernels.tiles import PANEL
from dmtool.pairs.packing import pack

# These are the least and the most values in a segment. A search maps one segment at a time, so that its memory does not
# grow with the size of the vectors.
SEGMENT_VALUES = 1 << 19, 1 << 21
# This is the rank of the places that fill up a list's last panel. It is higher than any item's.
NO_RANK = np.iinfo(np.int32).max


@dataclass(frozen=True)
class ListSegment:
    """Some consecutive panels of the lists. A panel has 64 places, all of one list.

    Attributes:
        panels: The members' points in the screening dimensions, rounded to bytes.
        panel_lists: The list of each panel.
        items: The item in each place.
        ranks: The rank in each place. They ascend within a list, and end with NO_RANK in any spare places.
    """

    panels: Panels
    panel_lists: Array
    items: Array
    ranks: Array


def store_segments(
    engine: Engine, directions: Directions, items: Array, lists: Array, ranks: Array
) -> list[StoredObject[ListSegment]]:
    """Lay some items out by list and then by rank, and store them as segments.

    Args:
        engine: Runs a task for each segment.
        directions: The vectors of all the items.
        items: The items that are to be members.
        lists: The list of each of those.
        ranks: The rank of each of those.
    """
    order = pack(lists, ranks).argsort()
    list_sizes = np.bincount(lists)
    panel_counts = (list_sizes + PANEL - 1) // PANEL
    spare_places_before = PANEL * offsets_of(panel_counts) - offsets_of(list_sizes)
    places = np.arange(len(items)) + spare_places_before[lists[order]]

    # Any item will do for the spare places, since their rank keeps them from being found.
    panel_count = int(panel_counts.sum())
    padded_items = np.full(PANEL * panel_count, items[0] if len(items) else 0, np.int32)
    padded_items[places] = items[order]
    padded_ranks = np.full(PANEL * panel_count, NO_RANK, np.int32)
    padded_ranks[places] = ranks[order]
    panel_lists = np.arange(len(list_sizes)).repeat(panel_counts)

    least, most = (values // (PANEL * directions.row_work) + 1 for values in SEGMENT_VALUES)
    store = partial(_store_segment, engine.scratch, directions, panel_lists, padded_items, padded_ranks)
    return list(engine.map(store, spans(panel_count, least, most), "Shelving"))


def _store_segment(
    scratch: Scratch, directions: Directions, panel_lists: Array, items: Array, ranks: Array, panels: slice
) -> StoredObject[ListSegment]:
    places = slice(panels.start * PANEL, panels.stop * PANEL)
    points = directions.screened(directions.take(items[places]))
    return scratch.store_object(
        ListSegment(Panels.of(points), panel_lists[panels], items[places], ranks[places])
    )
