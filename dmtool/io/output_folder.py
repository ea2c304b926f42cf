"""A folder of output files that appears whole or not at all, and never in the place of a user's files."""

import filecmp
import os
from collections.abc import Collection

from dmtool.engine.leftovers import claim, release
from dmtool.errors import require
from dmtool.io.output import STAGING_PREFIX, copy_access, refusing_to_write
from dmtool.locations import is_url

UNNAMED_SHARD = "part-"  # And then a number, for one that no input file gives a name.


def is_folder_name(name: str) -> bool:
    return name.endswith(("/", os.sep))


class OutputFolder:
    """Filled under a hidden name. One that exists must be empty, or already hold just what this run writes."""

    def __init__(self, name: str) -> None:
        self.name, self._target = name, os.path.realpath(name)
        require(not is_url(name), f"cannot write {name}: outputs must be local")
        require(
            os.path.isdir(self._target) or not os.path.exists(self._target),
            f"cannot write {name}: it is a file",
        )
        require(
            not os.path.ismount(self._target) and self._target != os.getcwd(),
            f"cannot write {name}: a mount point or the working folder cannot be replaced; name a new folder in it",
        )
        with refusing_to_write(name):
            os.makedirs(os.path.dirname(self._target), exist_ok=True)
            self._staged = claim(os.path.dirname(self._target), STAGING_PREFIX, is_folder=True)
            copy_access(self._target, self._staged)

    def existing_files(self) -> list[str]:
        return [os.path.join(self.name, inner) for inner in _files_in(self._target)]

    def expect(self, names: Collection[str]) -> None:
        """Refuses early a folder with files that the run will not write. These are those, without their folders."""
        others = [
            path
            for path in self.existing_files()
            if not os.path.basename(path).startswith(f"{UNNAMED_SHARD}0000")
        ]
        self._refuse([path for path in others if os.path.basename(path) not in names])

    def path_of(self, inner: str) -> str:
        """Where to write the file that will have this path within the folder."""
        require(inner.split(os.sep)[0] != os.pardir, f"cannot write {inner} into {self.name}")
        os.makedirs(os.path.dirname(path := os.path.join(self._staged, inner)), exist_ok=True)
        return path

    def finish(self) -> None:
        if existing := _files_in(self._target):
            _, different, missing = filecmp.cmpfiles(self._target, self._staged, existing, shallow=False)
            self._refuse([os.path.join(self.name, inner) for inner in different + missing])
            require(existing == _files_in(self._staged), f"cannot write {self.name}: it is not empty")

    def commit(self) -> None:
        if not _files_in(self._target):
            for folder, _, _ in os.walk(self._target, topdown=False):
                os.rmdir(folder)
            os.rename(self._staged, self._target)

    def discard(self) -> None:
        release(self._staged)

    def _refuse(self, files: list[str]) -> None:
        require(
            not files, f"cannot write {self.name}: it already holds {''.join(files[:1])}; name a new folder"
        )


def _files_in(folder: str) -> list[str]:
    """By their paths within it. A link to a folder counts as a file."""
    return sorted(
        os.path.relpath(os.path.join(inner, name), folder)
        for inner, folders, files in os.walk(folder)
        for name in [*files, *(name for name in folders if os.path.islink(os.path.join(inner, name)))]
    )
