"""Trending images."""

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from dmtool.api.calls import Options, Path, Paths, calling, paths_in
from dmtool.errors import require
from dmtool.formats.folder import TrendFolder
from dmtool.jobs.imtrends.clusters import labelling
from dmtool.jobs.imtrends.counting import Counts
from dmtool.jobs.imtrends.hashing import hash_crawl, hashes_of, usable_picture
from dmtool.jobs.imtrends.settings import Grouping, Hash, Hashing, Rank
from dmtool.jobs.imtrends.store import Store
from dmtool.report.trends import publish
from dmtool.storage import Array

__all__ = ["Counts", "Grouping", "Hashing", "build", "group", "hashes", "top"]


def build(
    crawls: Paths,
    folder: Path,
    hashing: Hashing = Hashing(),
    grouping: Grouping = Grouping(),
    options: Options = Options(),
) -> Counts:
    require(paths_in(crawls), "expected the paths of archives or folders")
    target = TrendFolder(os.fspath(folder))
    try:
        with calling(options, crawls) as call:
            crawl = hash_crawl(call.engine, call.inputs(crawls), hashing)
            publish(call.engine, crawl, grouping, target)
        target.commit()
    finally:
        target.discard()
    return crawl.counts


def top(
    folder: Path, month: str | None = None, rank: Rank = "count", limit: int = 10
) -> list[dict[str, Any]]:
    batches = Store(os.fspath(folder)).top(month, rank, limit)
    return [
        dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True)
    ]


def hashes(pictures: Iterable[bytes | Array], hash: Hash = "phash", hashing: Hashing = Hashing()) -> Array:
    """Of image files' bytes, or of uint8 pixels in grey, RGB or RGBA."""
    require(hash in ("phash", "ahash"), "hash must be phash or ahash")
    decoded = [
        usable_picture(_as_file(own), f"picture {place}", hashing) for place, own in enumerate(pictures)
    ]
    return hashes_of(decoded)[hash == "phash"]


def group(hashes: ArrayLike, grouping: Grouping = Grouping(), options: Options = Options()) -> Array:
    """A group's number for each 64-bit hash."""
    distinct, codes, counts = np.unique(
        np.asarray(hashes, np.uint64), return_inverse=True, return_counts=True
    )
    if not len(distinct):
        return codes
    with calling(options) as call:
        return np.unique(labelling(call.engine, grouping)(distinct, counts), return_inverse=True)[1][codes]


def _as_file(picture: bytes | Array) -> bytes:
    if isinstance(picture, bytes):
        return picture
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()
