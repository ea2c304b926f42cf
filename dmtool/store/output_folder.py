"""A folder of output files that appears whole or not at all, and never in the place of a user's files."""

import filecmp
import os
from collections.abc import Collection

from dmtool.errors import InputError, require
from dmtool.io.output import copy_access, refusing_to_write
from dmtool.locations import is_url
from dmtool.store.staging import StagingFolder

# A shard that is named after no input file gets this prefix and a number of five digits.
UNNAMED_SHARD = "part-"


def is_folder_name(name: str) -> bool:
    """Return whether the name of an output asks for a folder, which it does by ending in a slash."""
    return name.endswith(("/", os.sep))


class OutputFolder:
    """A folder of shards. It needs no manifest, because it is filled under a hidden name and then renamed.

    If the folder exists, it must be empty, or already hold exactly what this run writes. So a run can be repeated,
    and yet never replaces anything. Like an `Output`, it is written, finished, committed and at last discarded.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._target = os.path.realpath(name)
        require(not is_url(name), f"cannot write {name}: outputs must be local")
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
        """Return the paths of the files that the folder holds already."""
        return [os.path.join(self.name, file) for file in _files_in(self._target)]

    def expect(self, names: Collection[str]) -> None:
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

    def path_of(self, inner_path: str) -> str:
        """Return where to write the file that will have this path within the folder."""
        require(inner_path.split(os.sep)[0] != os.pardir, f"cannot write {inner_path} into {self.name}")
        path = os.path.join(self._staging.path, inner_path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def finish(self) -> None:
        """Refuse to go on if the folder holds files, unless they are exactly those that were staged."""
        existing = _files_in(self._target)
        if not existing:
            return
        _, different, not_staged = filecmp.cmpfiles(self._target, self._staging.path, existing, shallow=False)
        conflicts = different + not_staged
        if conflicts:
            raise self._already_holds(os.path.join(self.name, conflicts[0]))
        require(existing == _files_in(self._staging.path), f"cannot write {self.name}: it is not empty")

    def commit(self) -> None:
        """Put the folder in place, unless `finish` found that it already holds the same files."""
        if _files_in(self._target):
            return
        for empty_folder, _, _ in os.walk(self._target, topdown=False):
            os.rmdir(empty_folder)
        self._staging.move_whole(self._target)

    def discard(self) -> None:
        """Remove the staged files, if they have not been committed."""
        self._staging.discard()

    def _already_holds(self, path: str) -> InputError:
        return InputError(f"cannot write {self.name}: it already holds {path}; name a new folder")


def _files_in(folder: str | os.PathLike[str]) -> list[str]:
    """Return the sorted paths of all files within a folder. A link to a folder counts as a file."""
    paths = []
    for parent, subfolders, files in os.walk(folder):
        links = [name for name in subfolders if os.path.islink(os.path.join(parent, name))]
        for name in files + links:
            paths.append(os.path.relpath(os.path.join(parent, name), folder))
    return sorted(paths)
