"""One shard: where it is written, how it gets into its folder, and what a checkpoint keeps of it."""

import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dmtool.engine import Scratch
from dmtool.engine.storage import remove
from dmtool.locations import current_version, is_url
from dmtool.uploads import upload_new

if TYPE_CHECKING:  # Few runs have a checkpoint.
    from dmtool.engine.checkpoint import CheckpointEntry

# A draft's name ends with this many characters of the shard's. Those say its format, and all of them may be too long.
_NAME_CHARACTERS = 40


@dataclass(frozen=True)
class ShardFile:
    """A shard that is being written. The caller writes it at `draft`, and then calls `complete`.

    Attributes:
        location: What `OutputFolder.location_of` has given: a path in a hidden folder, or a URL.
        draft: That same path, or for a URL a path in scratch.
        piece: Its place in the checkpoint, if there is one.
    """

    location: str
    draft: str
    piece: "CheckpointEntry | None" = None

    @classmethod
    def at(cls, location: str, scratch: Scratch, piece: "CheckpointEntry | None" = None) -> "ShardFile":
        if not is_url(location):
            return cls(location, location, piece)
        ending = posixpath.basename(location)[-_NAME_CHARACTERS:]
        return cls(location, scratch.new_path(f"-{ending}"), piece)

    def restore(self) -> bool:
        """Return whether an earlier run has completed this shard. If so, it is now in place."""
        if self.piece is None:
            return False
        if not is_url(self.location):
            return self.piece.restore_file(self.location)
        uploaded = self.piece.load()
        with suppress(FileNotFoundError):
            return (
                uploaded is not None and uploaded.shows_changes and uploaded == current_version(self.location)
            )
        return False

    def complete(self) -> None:
        """Upload the shard if it is meant for a store, and note in the checkpoint that it is done."""
        if not is_url(self.location):
            if self.piece:
                self.piece.save_file(self.location)
            return
        # A task may run twice, and the first run has then removed the draft.
        if os.path.exists(self.draft):
            upload_new(self.draft, self.location)
            if self.piece:
                self.piece.save(current_version(self.location))
            remove(self.draft)
