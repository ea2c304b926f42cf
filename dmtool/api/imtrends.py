"""Trending images."""

import io
import itertools
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from dmtool.api.inputs import Path, Paths, paths_in
from dmtool.api.session import Session, open_session
from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io.sources import read_file
from dmtool.jobs.imtrends import run
from dmtool.jobs.imtrends import search as searching
from dmtool.jobs.imtrends.clusters import label
from dmtool.jobs.imtrends.counting import Counts
from dmtool.jobs.imtrends.crawl import files_read
from dmtool.jobs.imtrends.folder import TrendFolder, in_turn
from dmtool.jobs.imtrends.hashing import hashes_of, usable_picture
from dmtool.jobs.imtrends.pictures import Picture
from dmtool.jobs.imtrends.run import Crawl, Published, publish, read_crawl
from dmtool.jobs.imtrends.search import COLUMNS as SEARCH_COLUMNS
from dmtool.jobs.imtrends.settings import Grouping, Hash, Hashing, Rank
from dmtool.jobs.imtrends.store import Store, Summary
from dmtool.jobs.imtrends.table import write_table
from dmtool.options import Options

__all__ = [
    "SEARCH_COLUMNS", "Counts", "Crawl", "Grouping", "Hashing", "Published", "Store", "Summary", "TrendFolder", "build",
    "files_read", "group", "hash_in", "hashes", "hashing_for", "open_folder", "pictures_in",
    "publish", "read_crawl", "search", "top",
    "write_table",
]  # fmt: skip


def build(
    crawls: Paths, folder: Path, hashing: Hashing = Hashing(), grouping: Grouping = Grouping(),
    options: Options = Options(), *, add: bool = False,
) -> Counts:  # fmt: skip
    """Hashes and groups a crawl's images, and writes the folder with its page. With `add`, it keeps what it has."""
    with ExitStack() as stack:
        target, earlier = open_folder(stack, os.fspath(folder), add)
        with open_session(options, crawls) as session:
            crawl = hash_in(session, crawls, hashing_for(hashing, grouping, earlier), earlier)
            publish(session.engine, crawl, grouping, target)
        target.commit()
    return crawl.counts


def open_folder(stack: ExitStack, name: str, is_added_to: bool) -> tuple[TrendFolder, Store | None]:
    """The folder to write, until the stack closes; and its trends so far, if they are to be kept."""
    if is_added_to:
        stack.enter_context(in_turn(name))
    folder = stack.enter_context(TrendFolder(name))
    return folder, Store(name) if is_added_to and folder.has_trends else None


def hashing_for(hashing: Hashing, grouping: Grouping, earlier: Store | None) -> Hashing:
    """Only copies need more than the hashes."""
    is_by_copies = run.grouping_for(grouping, earlier).method == "copies"
    is_asked = is_by_copies and (earlier or grouping.method)
    require(not (is_asked and hashing.hashes_only), "--method copies needs more than --hashes-only keeps")
    return hashing if is_by_copies else replace(hashing, hashes_only=True)


def hash_in(session: Session, crawls: Paths, hashing: Hashing, earlier: Store | None = None) -> Crawl:
    """The first half of `build`, on a running session."""
    require(paths_in(crawls), "expected the paths of archives or folders")
    return run.hash_crawl(session.engine, paths_in(crawls), hashing, session.options, earlier)


def search(
    folder: Path, pictures: Iterable[Path | bytes | Array], radius: int | None = None
) -> list[list[dict[str, Any]]]:
    """For each picture, the months of the clusters that have a copy of it, with the copy's `distance` and `url`.

    Pictures are as for `hashes`. With a `radius`, they are compared by their hashes alone.
    """
    store = Store(os.fspath(folder))
    is_by_hash = radius is not None or store.about["method"] != "copies"
    return searching.search(store, _decoded(pictures, Hashing(hashes_only=is_by_hash)), radius)


def pictures_in(paths: Iterable[str], options: Options) -> list[str]:
    """With each folder's images in its place; and with `skip_bad`, only the usable ones."""
    found = []
    listed = (files_read(path, options) if os.path.isdir(path) else [path] for path in paths)
    for path in itertools.chain.from_iterable(listed):
        with suppress(InputError):
            if options.skip_bad:
                _decoded([path], Hashing(hashes_only=True))
            found.append(path)
    return found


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
    return getattr(hashes_of(_decoded(pictures, replace(hashing, hashes_only=True))), hash)


def group(
    hashes: Iterable[int | str], grouping: Grouping = Grouping(), options: Options = Options()
) -> Array:
    """A group's number for each 64-bit hash, given as a number or as the hex digits that `hash` prints."""
    try:
        values = (
            hashes
            if isinstance(hashes, np.ndarray) and hashes.dtype.kind in "iu"
            else [int(given, 16) if isinstance(given, str) else given for given in hashes]
        )
        distinct, codes, counts = np.unique(
            np.asarray(values, np.uint64), return_inverse=True, return_counts=True
        )
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"expected unsigned 64-bit hashes ({error})") from None
    if not len(distinct):
        return codes
    require(grouping.method != "copies", "copies are found from pictures, not from hashes")
    with open_session(options) as session:
        return np.unique(
            label(session.engine, grouping.used(are_described=False), distinct, counts), return_inverse=True
        )[1][codes]


def _decoded(pictures: Iterable[Path | bytes | Array], hashing: Hashing) -> list[Picture]:
    is_one = isinstance(pictures, str | bytes | os.PathLike) or (
        isinstance(pictures, np.ndarray) and pictures.shape[2:] in ((), (3,), (4,))
    )
    require(isinstance(pictures, Iterable) and not is_one, "give a list of pictures, even for one")
    return [
        usable_picture(
            _as_file(given),
            str(given) if isinstance(given, str | os.PathLike) else f"picture {place}",
            hashing,
        )
        for place, given in enumerate(pictures)
    ]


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
