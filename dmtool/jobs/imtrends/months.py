"""Sorts a crawl's images by month, so that each month can be a task of its own."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, groups_of
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.rows import IMAGE
from dmtool.jobs.imtrends.settings import Hash

# What grouping and tabulating need to know of an image. Its area is in pixels, and its row is its place in the crawl.
MONTH_IMAGE = np.dtype([("hash", "u8"), ("host", "u8"), ("area", "i8"), ("row", "i4")])


@dataclass(frozen=True)
class MonthImages:
    """The images of one month, in the order of their rows.

    Attributes:
        number: The month.
        pieces: An array of MONTH_IMAGE from each task that met the month.
    """

    number: int
    pieces: list[Stored]

    def __len__(self) -> int:
        return sum(len(piece) for piece in self.pieces)

    def load(self) -> Array:
        """Return all the images, as one array."""
        return np.concatenate(list(Stored.load_all(self.pieces)))

    def column(self, field: str) -> Array:
        """Return one field of all the images."""
        return np.concatenate([piece[field] for piece in Stored.load_all(self.pieces)])


def split_by_month(engine: Engine, images: Images, hash: Hash, hosts: Stored) -> list[MonthImages]:
    """Return the images that count, month by month, each with one of its two hashes and with its entry of `hosts`."""
    pieces_of_month = defaultdict[int, list[Stored]](list)
    for pieces in engine.map(partial(_split_span, engine.scratch, images, hash, hosts), images.tasks()):
        for month, piece in pieces.items():
            pieces_of_month[month].append(piece)
    return [MonthImages(month, pieces_of_month[month]) for month in sorted(pieces_of_month)]


def _split_span(
    scratch: Scratch, images: Images, hash: Hash, hosts: Stored, span: slice
) -> dict[int, Stored]:
    """Store a piece for each month that a span of rows has."""
    places, rows = images.in_states(span, IMAGE)
    in_span = np.empty(len(rows), MONTH_IMAGE)
    in_span["hash"] = rows[hash]
    in_span["host"] = hosts.load()[places]
    in_span["area"] = rows["width"].astype(np.int64) * rows["height"]
    in_span["row"] = places

    by_month = groups_of(rows["month"])
    months = [int(rows["month"][of_month[0]]) for of_month in by_month]
    pieces = scratch.store(*(in_span.take(of_month) for of_month in by_month))
    return dict(zip(months, pieces, strict=True))
