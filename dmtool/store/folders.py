"""Folders that are updated whole or not at all, because a manifest says which of their files count.

Readers open only the files that the manifest lists. An update first adds its files under names that are not
listed, then replaces the manifest with one rename, and last removes the files that are listed no longer. A run that
is killed at any point leaves either the old state or the new one.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dmtool.errors import require
from dmtool.io.output import Output, refusing_to_write, require_local
from dmtool.io.sources import blaming_input
from dmtool.store.kinds import Contents, Kind
from dmtool.store.locks import holding_lock, lock_path_beside
from dmtool.store.staging import StagingFolder

# Each part of a listed path must look like this. It rules out "..", so a manifest cannot have other files removed.
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class FolderLayout:
    """What sets one kind of folder apart.

    Attributes:
        kind: The kind and format version of its manifest.
        manifest_name: The name of the manifest's file.
        listed_files: Returns the files that a manifest's fields list, as paths within the folder, joined by "/".
        foreign_message: The refusal of a manifest of another kind. It may mention {folder} and {manifest}.
        lock_name: The name of the lock file within the folder. With None, the lock lies beside the folder, which
            suits a folder that is published.
        manifest_ending: The text that follows the manifest's JSON.
    """

    kind: Kind
    manifest_name: str
    listed_files: Callable[[Mapping[str, Any]], Iterable[str]]
    foreign_message: str
    lock_name: str | None = None
    manifest_ending: str = ""


class ManifestFolder:
    """A folder with a manifest. Neither has to exist yet.

    Attributes:
        name: The folder as the user named it, for messages.
        path: The same, as a path.
        manifest_path: The path of its manifest.
        layout: The kind of folder that it is.
    """

    def __init__(self, name: str, layout: FolderLayout) -> None:
        require_local(name)
        self.name = name
        self.path = Path(name)
        self.manifest_path = self.path / layout.manifest_name
        self.layout = layout

    def read_manifest(self) -> Contents | None:
        """Return the manifest as it is now, or None if there is none.

        Raises:
            InputError: If the manifest is damaged, is of another kind, or comes from a later release.
        """
        if not os.path.exists(self.manifest_path):
            return None
        kind = self.layout.kind
        source = str(self.manifest_path)
        with blaming_input(source):
            header = json.loads(self.manifest_path.read_bytes())
            refusal = self.layout.foreign_message.format(folder=self.name, manifest=source)
            require(kind.is_named_in(header), refusal)
            manifest = kind.read(source, header)
            for file in self.layout.listed_files(manifest.fields):
                if not all(_PLAIN_NAME.fullmatch(part) for part in file.split("/")):
                    raise ValueError("it lists files outside its folder")
        return manifest

    def listed_files(self) -> set[str]:
        """Return the files that the manifest lists now, as paths within the folder."""
        manifest = self.read_manifest()
        if manifest is None:
            return set()
        return set(self.layout.listed_files(manifest.fields))

    def lock(self) -> AbstractContextManager[None]:
        """Return the folder's lock. An update that builds on the old state holds it from before it reads that."""
        path = self._lock_path()
        with refusing_to_write(self.name):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        return holding_lock(path, self.name)

    @contextmanager
    def lock_for_reading(self) -> Iterator[None]:
        """Keep updates from removing files while they are read."""
        with ExitStack() as stack:
            with suppress(OSError):  # A read-only disk cannot be locked, but nobody updates it either.
                stack.enter_context(holding_lock(self._lock_path(), self.name))
            yield

    def remove_unlisted(self, files: Iterable[str]) -> None:
        """Remove those of these files that the manifest does not list, and the subfolders that this empties."""
        unlisted = [self.path / file for file in set(files) - self.listed_files()]
        for path in unlisted:
            with suppress(OSError):  # The update has taken effect, and a file that stays does no harm.
                path.unlink()
        for subfolder in {path.parent for path in unlisted} - {self.path}:
            with suppress(OSError):  # It still holds listed files, or the user has put something there.
                subfolder.rmdir()

    def remove_leftovers(self, pattern: re.Pattern[str]) -> None:
        """Remove the unlisted files whose names match, which an update that never took effect has left.

        The caller must hold the lock, since the files of an update that is under way look the same.
        """
        self.remove_unlisted(name for name in os.listdir(self.path) if pattern.fullmatch(name))

    def _lock_path(self) -> str:
        if self.layout.lock_name is None:
            return lock_path_beside(self.path)
        return os.path.abspath(self.path / self.layout.lock_name)


class FolderUpdate(ExitStack):
    """One update of a `ManifestFolder`, to be used in a `with` block.

    Its user adds the new files, either straight to the folder or through `staging`, and then calls `prepare` and
    `commit`. At the end of the block, whatever is still staged is removed. So is the folder, if this update made it
    and it is still empty.
    """

    def __init__(self, folder: ManifestFolder) -> None:
        """Make the folder, if it does not exist."""
        super().__init__()
        self.folder = folder
        self._new_manifest: Output | None = None
        if not folder.path.exists():
            self.callback(self._remove_folder_if_empty)
        with refusing_to_write(folder.name):
            folder.path.mkdir(parents=True, exist_ok=True)
        require(os.access(folder.path, os.W_OK), f"cannot write {folder.name}: it is read-only")

    @cached_property
    def staging(self) -> StagingFolder:
        """A hidden folder for files whose lasting names are not known yet."""
        with refusing_to_write(self.folder.name):
            staging = StagingFolder(self.folder.path)
        self.callback(staging.discard)
        return staging

    def prepare(self, fields: Mapping[str, Any]) -> None:
        """Write the new manifest under a hidden name, so that `commit` cannot fail for lack of space."""
        layout = self.folder.layout
        text = json.dumps(layout.kind.header(fields), indent=1) + layout.manifest_ending
        manifest = Output(str(self.folder.manifest_path))
        self.callback(manifest.discard)
        manifest.write(text.encode())
        manifest.sync()
        manifest.finish()
        self._new_manifest = manifest

    def commit(self, entry_files: Iterable[str] = ()) -> None:
        """Make the update take effect. All the files that the new manifest lists must be in place.

        Args:
            entry_files: Staged files that point to listed files as the manifest does, such as a web page. They
                replace their namesakes right after the manifest, and before any old file is removed.
        """
        assert self._new_manifest is not None, "prepare comes before commit"
        old_files = self.folder.listed_files()
        self._new_manifest.commit()
        for name in entry_files:
            self.staging.move_file(name, self.folder.path / name)
        self.folder.remove_unlisted(old_files)

    def _remove_folder_if_empty(self) -> None:
        with suppress(OSError):
            self.folder.path.rmdir()
