"""Groups pictures or hashes that are in memory, and leaves no folder. Users call it as `imtrends.group`."""

import os
import re
import tempfile
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from dmtool.api.session import Session, session_for
from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.jobs.imtrends.hash_groups import label_hashes
from dmtool.jobs.imtrends.settings import Grouping, Hashing
from dmtool.options import Options
from dmtool.pictures.given import GivenPicture, file_bytes, refuse_lone_picture


def group(
    hashes: Iterable[int | GivenPicture],
    grouping: Grouping = Grouping(),
    options: Options = Options(),
    *,
    session: Session | None = None,
) -> Array:
    """Group pictures or 64-bit hashes, and return the number of each one's group, from 0.

    Args:
        hashes: Pictures in any form that `imtrends.hashes` takes, or their hashes, as numbers or as the hex
            digits that the command `hash` prints. A picture that `build` would leave out, such as a tiny one, gets
            the group -1.
        grouping: How to group them. The default method is copies for pictures, and radius for hashes.
        options: Where to run.
        session: A session to run on, in place of a new one.
    """
    require(
        not isinstance(hashes, str | bytes | os.PathLike), "give a list of pictures or hashes, even for one"
    )
    given: Any = hashes if isinstance(hashes, np.ndarray) else list(hashes)
    if len(given) and not _is_hash(given[0]):
        with session_for(session, options) as session:
            return _group_pictures(session, given, grouping)

    distinct, codes, counts = np.unique(_as_uint64(given), return_inverse=True, return_counts=True)
    if not len(distinct):
        return codes
    require(grouping.method != "copies", "copies are found from pictures, not from hashes")
    with session_for(session, options) as session:
        labels = label_hashes(session.engine, grouping.with_defaults(has_descriptors=False), distinct, counts)
        _, group_of_hash = np.unique(labels, return_inverse=True)
    return group_of_hash[codes]


def _is_hash(given: Any) -> bool:
    """Tell a hash from a picture. A string is a path, unless it has the 16 hex digits that `hash` prints."""
    if isinstance(given, str):
        return re.fullmatch(r"(0x)?[0-9a-f]{16}", given.strip(), re.IGNORECASE) is not None
    return isinstance(given, Real | None)  # A missing value is then refused as a bad hash.


def _group_pictures(session: Session, pictures: Iterable[GivenPicture], grouping: Grouping) -> Array:
    """Save the pictures in scratch under their positions, and build a folder of trends from those files."""
    # That module imports this one in order to offer `group`, so it cannot be imported at the top.
    from dmtool.api.imtrends import build, members

    refuse_lone_picture(pictures)
    with tempfile.TemporaryDirectory(dir=session.engine.scratch.folder) as folder:
        files = os.path.join(folder, "pictures")
        trends = os.path.join(folder, "trends")
        os.mkdir(files)
        count = 0
        for picture in pictures:
            # A file's first bytes tell its format, whatever its name says.
            with open(os.path.join(files, f"{count}.png"), "wb") as file:
                file.write(file_bytes(picture, Hashing().max_bytes))
            count += 1
        build(files, trends, grouping=grouping, session=session)
        session.engine.checks.clear()  # The files that they watch are about to be removed.

        groups = np.full(count, -1)
        for member in members(trends):
            groups[int(os.path.basename(member["url"]).removesuffix(".png"))] = member["cluster"]
    return groups


def _as_uint64(hashes: Iterable[int | str]) -> Array:
    if isinstance(hashes, np.ndarray) and hashes.dtype.kind in "iu":
        return np.asarray(hashes, np.uint64)
    require(
        not any(isinstance(given, float | np.floating) for given in hashes),
        "hashes must be integers, since floats lose their last bits",
    )
    try:
        return np.asarray(
            [int(given, 16) if isinstance(given, str) else given for given in hashes], np.uint64
        )
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"expected unsigned 64-bit hashes ({error})") from None
