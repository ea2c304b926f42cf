"""The index's folder. An update adds files, and takes effect only when the manifest is replaced."""

import os
from contextlib import ExitStack
from dataclasses import asdict, replace

from dmtool.errors import require
from dmtool.io.sources import blaming_input
from dmtool.jobs.lsh.index.manifest import INDEX_FILE, LAYOUT, IndexManifest, require_whole_files
from dmtool.store import FolderUpdate, ManifestFolder

# This file exists while the first update is writing. If that is killed, the file shows that the folder's texts were
# never part of an index, and so are not those of one that has lost its manifest.
FIRST_UPDATE_MARK = ".first-update"


class IndexFolder(ExitStack):
    """An index's folder, which is open for one run in a `with` block.

    Attributes:
        name: The folder as the user named it.
        path: Its absolute path, since workers may have another working folder.
        manifest: What the index holds. A run changes the index by replacing this, and then calling `commit`.
    """

    def __init__(self, name: str, *, is_changed: bool, blank: IndexManifest | None = None) -> None:
        """Open the folder, and read its manifest.

        Args:
            name: The folder.
            is_changed: Whether the run may change the index.
            blank: The manifest to start from if there is no index yet. Without one, that is an error.
        """
        super().__init__()
        self.name = name
        self.path = os.path.abspath(name)
        self._folder = ManifestFolder(name, LAYOUT)
        self._blank = blank
        self.manifest = self._read_manifest()
        self._update = self.enter_context(FolderUpdate(self._folder)) if is_changed else None

    def lock(self) -> None:
        """Wait for the other runs, and keep them waiting until the block ends. The manifest is then read again."""
        if self._update is None:
            self.enter_context(self._folder.lock_for_reading())
        else:
            self.enter_context(self._folder.lock())
        self.manifest = self._read_manifest()
        require_whole_files(self._folder, self.manifest)

        if self._update is not None:
            # If this update never takes effect its files must go again, and so must those of any that was killed.
            self.callback(self._tidy_up)
            if not self._folder.manifest_path.exists():
                (self._folder.path / FIRST_UPDATE_MARK).touch()

    def new_file_number(self) -> int:
        """Return a number that the name of no listed file has."""
        number = self.manifest.next_file
        self.manifest = replace(self.manifest, next_file=number + 1)
        return number

    def commit(self) -> None:
        """Make the new manifest take effect. An index that is only read stays as it is."""
        if self._update is not None:
            self._update.prepare(asdict(self.manifest))
            self._update.commit()

    def _read_manifest(self) -> IndexManifest:
        # The folder is listed first, since another run may finish the first update at any moment.
        with blaming_input(self.name):
            names = os.listdir(self.path) if os.path.exists(self.path) else []
        contents = self._folder.read_manifest()
        if contents is not None:
            with blaming_input(self.name):
                return IndexManifest.of(contents.fields)

        visible_names = [name for name in names if not name.startswith(".")]
        require(all(map(INDEX_FILE.fullmatch, visible_names)), f"{self.name}: not a dmtool index")
        require(
            not visible_names or FIRST_UPDATE_MARK in names,
            f"{self.name} is damaged: {LAYOUT.manifest_name} is missing; restore it, or make a new index elsewhere",
        )
        require(self._blank, f"{self.name}: no such index; --update makes one")
        assert self._blank is not None
        return self._blank

    def _tidy_up(self) -> None:
        self._folder.remove_leftovers(INDEX_FILE)
        (self._folder.path / FIRST_UPDATE_MARK).unlink(missing_ok=True)
