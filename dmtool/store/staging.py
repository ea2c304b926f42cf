"""The hidden folder in which files are written before they take their lasting names."""

import os
from pathlib import Path

from dmtool.engine.leftovers import claim, release
from dmtool.io.output import copy_access
from dmtool.uploads import STAGING_PREFIX


class StagingFolder:
    """A hidden folder on the file system of its destination, so that a rename puts its files in place.

    If the run is killed, the next run that stages anything in the same parent removes the folder.

    Attributes:
        path: Where to write the files.
    """

    def __init__(self, parent: str | os.PathLike[str]) -> None:
        """Make an empty staging folder in `parent`, which must exist."""
        self.path = Path(claim(os.fspath(parent), STAGING_PREFIX, is_folder=True))

    def move_file(self, name: str, destination: Path, access_like: Path | None = None) -> None:
        """Put one staged file in place, at once.

        Args:
            name: The file's name in the staging folder.
            destination: Its lasting path. A file that is already there is replaced.
            access_like: The file whose owner and permissions it gets. By default, that is the file it replaces.
        """
        copy_access(access_like or destination, self.path / name)
        os.replace(self.path / name, destination)

    def move_whole(self, destination: str | os.PathLike[str]) -> None:
        """Give the whole folder its lasting name, at once. Nothing may have that name yet."""
        os.rename(self.path, destination)

    def discard(self) -> None:
        """Remove whatever has not been moved."""
        release(str(self.path))
