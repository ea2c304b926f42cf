"""Trending images."""

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from dmtool.api.session import Path, Paths, Session, open_session, paths_in
from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io.sources import read_file
from dmtool.jobs.imtrends import run
from dmtool.jobs.imtrends.clusters import label
from dmtool.jobs.imtrends.counting import Counts
from dmtool.jobs.imtrends.crawl import files_read
from dmtool.jobs.imtrends.folder import TrendFolder
from dmtool.jobs.imtrends.hashing import hashes_of, usable_picture
from dmtool.jobs.imtrends.run import Crawl, Published, publish, read_crawl
from dmtool.jobs.imtrends.settings import Grouping, Hash, Hashing, Rank
from dmtool.jobs.imtrends.store import Store, Summary
from dmtool.jobs.imtrends.table import write_table
from dmtool.options import Options

__all__ = [
    "Counts",
    "Crawl",
    "Grouping",
    "Hashing",
    "Published",
    "Store",
    "Summary",
    "TrendFolder",
    "build",
    "files_read",
    "group",
    "hash_in",
    "hashes",
    "history",
    "publish",
    "read_crawl",
    "top",
    "write_table",
]  # fmt: skip


def build(
    crawls: Paths,
    folder: Path,
    hashing: Hashing = Hashing(),
    grouping: Grouping = Grouping(),
    options: Options = Options(),
) -> Counts:
    """Hashes and groups a crawl's images, and writes the folder with its page."""
    with TrendFolder(os.fspath(folder)) as target:
        with open_session(options, crawls) as session:
            crawl = hash_in(session, crawls, hashing)
            publish(session.engine, crawl, grouping, target)
        target.commit()
    return crawl.counts


def hash_in(session: Session, crawls: Paths, hashing: Hashing) -> Crawl:
    require(paths_in(crawls), "expected the paths of archives or folders")
    return run.hash_crawl(session.engine, paths_in(crawls), hashing, session.options)


def history(store: Store, picture: str, radius: int | None = None) -> dict[str, list[Any]]:
    """Month by month, the clusters that have a member near the picture in this file."""
    name, data = read_file(picture, Hashing.max_bytes)
    return store.history(usable_picture(data, name, Hashing()), radius)


def top(
    folder: Path, month: str | None = None, rank: Rank = "count", limit: int = 10
) -> list[dict[str, Any]]:
    """The best pictures of a month, or of every month."""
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
        usable_picture(_as_file(given), f"picture {place}", hashing) for place, given in enumerate(pictures)
    ]
    return getattr(hashes_of(decoded), hash)


def group(
    hashes: Iterable[int | str], grouping: Grouping = Grouping(), options: Options = Options()
) -> Array:
    """A group's number for each 64-bit hash, given as a number or as the hex digits that `hash` prints."""
    values = (
        hashes
        if isinstance(hashes, np.ndarray) and hashes.dtype.kind in "iu"
        else [int(given, 16) if isinstance(given, str) else given for given in hashes]
    )
    distinct, codes, counts = np.unique(
        np.asarray(values, np.uint64), return_inverse=True, return_counts=True
    )
    if not len(distinct):
        return codes
    with open_session(options) as session:
        return np.unique(label(session.engine, grouping, distinct, counts), return_inverse=True)[1][codes]


def _as_file(picture: Path | bytes | Array) -> bytes:
    if isinstance(picture, bytes):
        return picture
    if isinstance(picture, str | os.PathLike):
        return read_file(os.fspath(picture), Hashing.max_bytes)[1]
    picture = np.asarray(picture)
    is_pixels = picture.dtype == np.uint8 and picture.ndim > 1 and picture.shape[2:] in ((), (3,), (4,))
    require(
        is_pixels, f"expected uint8 pixels in grey, RGB or RGBA, not {picture.dtype} of shape {picture.shape}"
    )
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()
