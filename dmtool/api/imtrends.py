"""Trending images."""

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from dmtool.api.calls import Options, Path, Paths, calling, paths_in
from dmtool.errors import require
from dmtool.formats.folder import TrendFolder
from dmtool.formats.source import open_source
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


def hashes(
    pictures: Iterable[Path | bytes | Array], hash: Hash = "phash", hashing: Hashing = Hashing()
) -> Array:
    """Of image files, of their bytes, or of uint8 pixels in grey, RGB or RGBA."""
    require(hash in ("phash", "ahash"), "hash must be phash or ahash")
    is_one = isinstance(pictures, str | bytes) or (
        isinstance(pictures, np.ndarray) and pictures.shape[2:] in ((), (3,), (4,))
    )
    require(not is_one, "give a list of pictures, even for one")
    decoded = [
        usable_picture(_as_file(own), f"picture {place}", hashing) for place, own in enumerate(pictures)
    ]
    return hashes_of(decoded)[hash == "phash"]


def group(
    hashes: Iterable[int | str], grouping: Grouping = Grouping(), options: Options = Options()
) -> Array:
    """A group's number for each 64-bit hash, given as a number or as the hex digits that `hash` prints."""
    values = (
        hashes
        if isinstance(hashes, np.ndarray) and hashes.dtype.kind in "iu"
        else [int(own, 16) if isinstance(own, str) else own for own in hashes]
    )
    distinct, codes, counts = np.unique(
        np.asarray(values, np.uint64), return_inverse=True, return_counts=True
    )
    if not len(distinct):
        return codes
    with calling(options) as call:
        return np.unique(labelling(call.engine, grouping)(distinct, counts), return_inverse=True)[1][codes]


def _as_file(picture: Path | bytes | Array) -> bytes:
    if isinstance(picture, bytes):
        return picture
    if isinstance(picture, str | os.PathLike):
        with open_source(os.fspath(picture)) as source:
            return source.read(Hashing.max_bytes)
    picture = np.asarray(picture)
    is_pixels = picture.dtype == np.uint8 and picture.ndim > 1 and picture.shape[2:] in ((), (3,), (4,))
    require(
        is_pixels, f"expected uint8 pixels in grey, RGB or RGBA, not {picture.dtype} of shape {picture.shape}"
    )
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()
