"""Writes a folder of trends, which may hold the user's own files too.

Everything but the page and the manifest lies in a subfolder that is named after its content. So a rebuild takes
effect at once, when those two are replaced, and only then are the old files removed.
"""

import hashlib
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, spans
from dmtool.errors import require
from dmtool.io import TASK_ROWS, whole_file
from dmtool.io.output import copy_access, refuse_read_only, require_local
from dmtool.io.parquet_output import arrow_strings
from dmtool.jobs.imtrends.dates import month_names
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.layout import (
    CONTENT_DIGITS,
    CONTENT_PREFIX,
    FOLDER_VERSION,
    GROUP_COLUMNS,
    GROUP_FIGURES,
    LAYOUT,
    MEMBER_COLUMNS,
    PAGE,
    PAGE_MARK,
)
from dmtool.jobs.imtrends.saved_trends import SavedTrends
from dmtool.jobs.imtrends.table import write_table
from dmtool.jobs.imtrends.trends import Trends
from dmtool.store import FolderUpdate, Kind, ManifestFolder, write_stored_table
from dmtool.wording import counted

_WAYS_OUT = "Give --add-to to keep what it has, or remove the folder first"


class TrendFolder:
    """A folder of trends that is being written. Its files are staged, then sealed, and at last committed.

    Attributes:
        path: The folder.
        staging: The hidden folder to write the tables and the page's files into.
        is_adding: Whether it is being added to, and not replaced.
        earlier: The trends that it has so far, if they are to be added to.
    """

    def __init__(self, update: FolderUpdate, existing: SavedTrends | None, *, is_adding: bool) -> None:
        self.path = update.folder.path
        self.staging = update.staging.path
        self.is_adding = is_adding
        self.earlier = existing if is_adding else None
        self._replaced = None if is_adding else existing
        self._update = update
        self._content_name = ""
        self._file_names: list[str] = []

    def refuse_to_lose_images(self, images: Images) -> None:
        """Refuse to replace a folder that an earlier release may have added to, unless the crawl has all its images."""
        if self._replaced is None or self._replaced.was_added_to is not None:
            return
        missing = self._replaced.count_missing_from(images)
        require(
            not missing,
            f"an earlier release may have added to {self.path}, and building it anew would erase "
            f"{counted(missing, 'image')} that this input lacks. {_WAYS_OUT}",
        )

    def was_added_to_after(self, added: int) -> bool | None:
        """Return what the manifest must say under `added_to`, once this run has brought so many new images.

        True keeps a later run from replacing the folder, whose first archives may be gone by then. None means that an
        earlier release wrote the folder, and did not say.
        """
        if self.earlier is not None and not added:
            return self.earlier.was_added_to
        return self.is_adding

    def seal(self, page: str, fields: Mapping[str, Any]) -> None:
        """Name the subfolder after the staged files, and get the page and the manifest ready.

        Args:
            page: The page's HTML, with `{content}` wherever it needs the subfolder's name.
            fields: What the manifest says, apart from its kind and its list of files.
        """
        self._file_names = sorted(os.listdir(self.staging))
        digest = hashlib.sha256()
        for name in self._file_names:
            with open(self.staging / name, "rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        self._content_name = CONTENT_PREFIX + digest.hexdigest()[:CONTENT_DIGITS]
        (self.staging / PAGE).write_text(page.replace("{content}", self._content_name), "utf-8")
        self._update.prepare({**fields, "content": self._content_name, "files": self._file_names})

    def commit(self) -> None:
        """Put the sealed files in place, with the owners and permissions of those that they replace."""
        content = self.path / self._content_name
        # The manifest is read again, since another run may have ended meanwhile.
        old_manifest = self._update.folder.read_manifest()
        if not self.is_adding:
            _refuse_to_erase_additions(self._update.folder)
        old_content = content if old_manifest is None else self.path / old_manifest.fields["content"]
        content.mkdir(exist_ok=True)
        copy_access(old_content, content)
        for name in self._file_names:
            # A file takes the permissions of its namesake in the old subfolder, or else those of the page.
            predecessor = old_content / name
            access_like = predecessor if predecessor.exists() else self.path / PAGE
            self._update.staging.move_file(name, content / name, access_like)
        self._update.commit(entry_files=[PAGE])


@contextmanager
def open_folder(path: str | os.PathLike[str], *, add: bool = False) -> Iterator[TrendFolder]:
    """Open a folder of trends for writing. Nothing in it changes unless the block calls `commit`.

    Args:
        path: The folder, which is made if it does not exist.
        add: Whether to keep the trends that it has. Runs that add to one folder wait here for each other. Without
            this, a folder that has been added to is refused.
    """
    name = os.fspath(path)
    require_local(name)
    folder = ManifestFolder(name, LAYOUT)
    with ExitStack() as stack:
        if add:
            stack.enter_context(folder.lock())
        require(
            folder.path.is_dir() or not folder.path.exists(), f"{name} is a file, and -o needs a folder here"
        )
        has_trends = folder.read_manifest() is not None
        _refuse_to_replace_users_files(folder)
        if not add:
            _refuse_to_erase_additions(folder)
        update = stack.enter_context(FolderUpdate(folder))
        yield TrendFolder(update, SavedTrends(name) if has_trends else None, is_adding=add)


def write_tables(engine: Engine, trends: Trends, staging: Path) -> None:
    """Write the folder's three tables: its images, its groups, and the members of those."""
    (grouped_rows,) = engine.scratch.store(trends.grouped_rows())
    with whole_file(staging / "images.parquet") as output:
        write_table(engine, trends.images, output, grouped_rows)

    def write(name: str, columns: Mapping[str, str], make: Callable[[slice], Any], row_count: int) -> None:
        kind = Kind(f"imtrends {name}", FOLDER_VERSION)
        with whole_file(staging / f"{name}.parquet") as output:
            write_stored_table(engine, output, kind, columns, make, spans(row_count, *TASK_ROWS))

    write("groups", GROUP_COLUMNS, partial(_group_columns, trends), len(trends.groups))
    write("members", MEMBER_COLUMNS, partial(_member_columns, trends), len(trends.members))


def _refuse_to_erase_additions(folder: ManifestFolder) -> None:
    """Refuse a folder that has been added to. It may be the only record of crawls that have been deleted since."""
    manifest = folder.read_manifest()
    require(
        manifest is None or not manifest.fields.get("added_to"),
        f"{folder.name} has been added to, and building it anew would erase its images. {_WAYS_OUT}",
    )


def _refuse_to_replace_users_files(folder: ManifestFolder) -> None:
    """Refuse a folder whose manifest or page is read-only, or whose page dmtool did not write."""
    page = folder.path / PAGE
    refuse_read_only(folder.manifest_path)
    refuse_read_only(page)
    if page.exists():
        require(
            PAGE_MARK in page.read_bytes(),
            f"{page} was not written by dmtool; move it, or choose another folder",
        )


def _group_columns(trends: Trends, span: slice) -> dict[str, Any]:
    """Return the columns of a span of the groups."""
    groups = trends.groups[span].load()
    columns = _image_columns(trends, groups["example"])
    for name in (*GROUP_FIGURES, "hash"):
        columns[name] = groups[name].copy()
    return columns


def _member_columns(trends: Trends, span: slice) -> dict[str, Any]:
    """Return the columns of a span of the members."""
    all_groups = trends.groups.load()
    # `searchsorted` would first copy `first_member` out of every group, so `bisect` narrows the groups to the span's.
    first_group = bisect_right(all_groups["first_member"], span.start) - 1
    stop_group = bisect_left(all_groups["first_member"], span.stop)
    groups = all_groups[first_group:stop_group]
    group_of_member = groups["first_member"].searchsorted(np.arange(span.start, span.stop), "right") - 1

    columns = _image_columns(trends, trends.members[span].load())
    columns["cluster"] = groups["cluster"][group_of_member]
    return columns


def _image_columns(trends: Trends, places: Array) -> dict[str, Any]:
    """Return the columns that describe the images in some rows."""
    rows = trends.images.rows.load().take(places)  # For records, `take` is far quicker than indexing.
    return {
        "url": arrow_strings(trends.images.urls.load()[places]),
        "month": arrow_strings(month_names(rows["month"])),
        "width": rows["width"].copy(),
        "height": rows["height"].copy(),
        "hash": rows[trends.grouping.hash].copy(),
    }
