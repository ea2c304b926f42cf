"""Folders of shards, on a disk or in a store. A reader can tell when one is whole, and no user's file is replaced."""

import filecmp
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress

from dmtool.errors import InputError, require
from dmtool.io.output import copy_access, refusing_to_write, whole_file
from dmtool.locations import is_remote, list_url, local_path
from dmtool.store.staging import StagingFolder
from dmtool.uploads import abort_unfinished, require_store

# A shard that is named after no input file gets this prefix and a number of five digits.
UNNAMED_SHARD = "part-"
SUCCESS_FILE = "_SUCCESS"


def is_folder_name(name: str) -> bool:
    """Return whether the name of an output asks for a folder, which it does by ending in a slash."""
    return name.endswith(("/", os.sep))


def open_output_folder(name: str) -> "OutputFolder":
    """Open a path or a URL as a folder of shards."""
    return RemoteFolder(name) if is_remote(name) else LocalFolder(name)


class OutputFolder(ABC):
    """A folder of shards. Like an `Output`, it is written, finished, committed and at last discarded.

    If the folder exists, it may hold only what this run writes too, byte for byte. So a run can be repeated, and yet
    never replaces anything.

    Attributes:
        name: The folder as the user named it.
        is_remote: Whether it lies in a store, which the workers of a cluster can reach too.
    """

    name: str
    is_remote: bool

    @abstractmethod
    def existing_files(self) -> list[str]:
        """Return the locations of the files that the folder holds already."""

    def refuse_other_files(self, names: Collection[str]) -> None:
        """Refuse, before the work starts, a folder that holds a file which this run cannot be going to write.

        Args:
            names: The base names of the input files, after which shards are named.
        """
        for path in self.existing_files():
            base_name = os.path.basename(path)
            # An input without a name, such as a pipe, gives one unnamed shard. A run has few such inputs, so only
            # part-00000 to part-00009 are let through here. `finish` makes the exact check.
            may_be_unnamed_shard = base_name.startswith(f"{UNNAMED_SHARD}0000")
            if base_name not in names and not may_be_unnamed_shard:
                raise self._already_holds(path)

    def location_of(self, inner_path: str) -> str:
        """Return where to write the file that will have this path within the folder."""
        require(inner_path.split(os.sep)[0] != os.pardir, f"cannot write {inner_path} into {self.name}")
        return self._add(inner_path)

    @abstractmethod
    def _add(self, inner_path: str) -> str:
        """Make way for a file, and return its location."""

    @abstractmethod
    def finish(self) -> None:
        """Refuse to go on if the folder holds other files than this run's."""

    @abstractmethod
    def commit(self) -> None:
        """Let readers see that the folder is whole."""

    @abstractmethod
    def discard(self) -> None:
        """Remove what is unfinished."""

    def _already_holds(self, path: str) -> InputError:
        return InputError(f"cannot write {self.name}: it already holds {path}; name a new folder")


class RemoteFolder(OutputFolder):
    """A folder in a store, where it cannot appear at once. As in Spark, the empty file `_SUCCESS` is written last.

    The shards of a run that has failed stay there, each of them whole. The same command adds the rest.
    """

    is_remote = True

    def __init__(self, name: str) -> None:
        require_store(name)
        self.name = name
        self._prefix = name.rstrip("/") + "/"
        self._shards: set[str] = set()
        self._held_at_start = self._listing()

    def existing_files(self) -> list[str]:
        return [self._prefix + path for path in sorted(self._held_at_start - {SUCCESS_FILE})]

    def _add(self, inner_path: str) -> str:
        inner_path = inner_path.replace(os.sep, "/")
        if SUCCESS_FILE in self._held_at_start and inner_path not in self._held_at_start:
            raise self._already_holds(self._prefix + SUCCESS_FILE)  # Readers take that folder to be whole.
        self._shards.add(inner_path)
        return self._prefix + inner_path

    def finish(self) -> None:
        others = self._listing() - self._shards - {SUCCESS_FILE}
        if others:
            raise self._already_holds(self._prefix + min(others))

    def commit(self) -> None:
        if SUCCESS_FILE not in self._held_at_start:
            with whole_file(self._prefix + SUCCESS_FILE):
                pass

    def discard(self) -> None:
        abort_unfinished([self._prefix + path for path in self._shards])

    def _listing(self) -> set[str]:
        """Return the paths of the files within the folder."""
        with refusing_to_write(self.name), suppress(FileNotFoundError):
            files = list_url(self._prefix)
            require(files is not None, f"cannot write {self.name}: it is a file")
            return set(files or ())
        return set()


class LocalFolder(OutputFolder):
    """A folder on a disk. It needs no manifest, because it is filled under a hidden name and then renamed."""

    is_remote = False

    def __init__(self, name: str) -> None:
        self.name = name
        self._is_there_already = False
        self._target = os.path.realpath(local_path(name) or name)
        require(
            os.path.isdir(self._target) or not os.path.exists(self._target),
            f"cannot write {name}: it is a file",
        )
        require(
            not os.path.ismount(self._target) and self._target != os.getcwd(),
            f"cannot write {name}: a mount point or the working folder cannot be replaced; name a new folder in it",
        )
        parent = os.path.dirname(self._target)
        with refusing_to_write(name):
            os.makedirs(parent, exist_ok=True)
            self._staging = StagingFolder(parent)
            copy_access(self._target, self._staging.path)

    def existing_files(self) -> list[str]:
        return [os.path.join(self.name, file) for file in _files_in(self._target)]

    def _add(self, inner_path: str) -> str:
        path = os.path.join(self._staging.path, inner_path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def finish(self) -> None:
        """Refuse to go on if the folder holds files, unless they are exactly those that were staged."""
        existing = _files_in(self._target)
        self._is_there_already = bool(existing)
        if not existing:
            return
        _, different, not_staged = filecmp.cmpfiles(self._target, self._staging.path, existing, shallow=False)
        conflicts = different + not_staged
        if conflicts:
            raise self._already_holds(os.path.join(self.name, conflicts[0]))
        require(existing == _files_in(self._staging.path), f"cannot write {self.name}: it is not empty")

    def commit(self) -> None:
        """Put the folder in place, unless `finish` found that it already holds the same files."""
        if self._is_there_already:
            return
        for empty_folder, _, _ in os.walk(self._target, topdown=False):
            os.rmdir(empty_folder)
        self._staging.move_whole(self._target)

    def discard(self) -> None:
        """Remove the staged files, if they have not been committed."""
        self._staging.discard()


def _files_in(folder: str | os.PathLike[str]) -> list[str]:
    """Return the sorted paths of all files within a folder. A link to a folder counts as a file."""
    paths = []
    for parent, subfolders, files in os.walk(folder):
        links = [name for name in subfolders if os.path.islink(os.path.join(parent, name))]
        for name in files + links:
            paths.append(os.path.relpath(os.path.join(parent, name), folder))
    return sorted(paths)
