"""An embedding as a source of vectors, and how a saved model finds the same one again."""

import hashlib
import json
import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from dmtool.errors import InputError, require
from dmtool.features.embedding.files import ModelFiles, download, find_downloaded, require_libraries
from dmtool.features.embedding.runtime import runtime_of
from dmtool.features.sources import VectorSource
from dmtool.io.sources import blaming_input

SAVED_KIND = "embedding"


@dataclass(frozen=True)
class Embedding(VectorSource):
    """An embedding model.

    Attributes:
        name: Its name on Hugging Face, or the absolute path of its folder.
        revision: Its commit on Hugging Face, or None for a folder.
        fingerprint: A hash of its weights, its tokeniser and its settings, which together decide the vectors.
        dimensions: How many numbers each vector has.
        files: Where it lies on this machine. It is None after `of_saved`, until `opened_again`.
        cache: The folder that keeps vectors for later runs, if there is one.
    """

    role = "text"

    name: str
    revision: str | None
    fingerprint: str
    dimensions: int
    files: ModelFiles | None = field(default=None, compare=False)
    cache: str | None = field(default=None, compare=False)

    @classmethod
    def open(cls, name: str, cache: str | None = None, revision: str | None = None) -> Self:
        """Open the model that --embed names: a folder, or else a name on Hugging Face, which is downloaded."""
        require_libraries()
        name = os.fspath(name)
        if os.path.isdir(name):
            return cls._in_folder(Path(name).absolute(), os.path.abspath(name), None, cache)
        folder = download(name, revision)
        commit = folder.name  # Hugging Face names a folder after its commit.
        return cls._in_folder(folder, name, commit, cache)

    def opened_again(self, name: str | None, cache: str | None) -> "Embedding":
        """Open a saved model's embedding, and refuse any other.

        Args:
            name: What --embed names, if it was given. Without it, nothing is downloaded.
            cache: What --embed-cache names, if it was given.
        """
        if name:
            found = self.open(name, cache, self.revision if name == self.name else None)
        else:
            require_libraries()
            folder = find_downloaded(self.name, self.revision) if self.revision else Path(self.name)
            if folder is None or not folder.is_dir():
                remedy = f"--embed {self.name} downloads it" if self.revision else "--embed names its folder"
                raise InputError(f"the model needs the embedding {self.name}, which is not here; {remedy}")
            found = self._in_folder(folder, self.name, self.revision, cache)
        require(
            found.fingerprint == self.fingerprint,
            f"the model was trained on the embedding {self.name}, and {found.name} now has other weights or settings",
        )
        return replace(self, files=found.files, cache=cache)

    def saved(self) -> dict[str, Any]:
        # The fields that are not compared belong to one run.
        return {"kind": SAVED_KIND} | {
            part.name: getattr(self, part.name) for part in fields(self) if part.compare
        }

    @classmethod
    def of_saved(cls, saved: dict[str, Any]) -> Self:
        """Rebuild an embedding from what `saved` returned. It must be `opened_again` before it is used."""
        return cls(saved["name"], saved["revision"], saved["fingerprint"], saved["dimensions"])

    @classmethod
    def _in_folder(cls, folder: Path, name: str, revision: str | None, cache: str | None) -> Self:
        files = ModelFiles.read(folder, name)
        # Loading the model now shows any fault in it before the input is read.
        with blaming_input(f"--embed {name}"):
            dimensions = runtime_of(files).dimensions
        deciding_parts = json.dumps([files.digest, files.pooling, files.max_tokens, files.lowers_case])
        fingerprint = hashlib.sha256(deciding_parts.encode()).hexdigest()
        return cls(name, revision, fingerprint, dimensions, files, cache)
