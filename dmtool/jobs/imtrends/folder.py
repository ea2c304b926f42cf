"""An output folder that dmtool shares with the user's own files."""

import hashlib
import json
import os
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from dmtool.engine.leftovers import claim, release
from dmtool.errors import require, require_version
from dmtool.io.output import STAGING_PREFIX, copy_access, refuse_read_only, refusing_to_write, shared_lock
from dmtool.io.sources import reading

MANIFEST, PAGE = "trends.json", "index.html"
PAGE_MARK = '<meta name="generator" content="dmtool">'
KIND, FORMAT_VERSION = "imtrends folder", 2


class TrendFolder:
    """All but the page and the manifest lies in a subfolder named after its content.

    So a rebuild takes effect at once when those two are replaced, and only then do the old files go.
    """

    def __init__(self, name: str) -> None:
        self.path = Path(name)
        require(self.path.is_dir() or not self.path.exists(), f"{name} is a file, and -o needs a folder here")
        self._old = self._current()
        self.has_trends = self._old is not None
        for file in (MANIFEST, PAGE):
            refuse_read_only(self.path / file)
        if (self.path / PAGE).exists():
            is_own = PAGE_MARK.encode() in (self.path / PAGE).read_bytes()
            require(
                is_own, f"{self.path / PAGE} was not written by dmtool; move it, or choose another folder"
            )
        self._is_new = not self.path.exists()
        with refusing_to_write(name):
            self.path.mkdir(parents=True, exist_ok=True)
            self.staging = Path(claim(name, STAGING_PREFIX, is_folder=True))

    def seal(self, page: str, about: dict[str, Any]) -> None:
        """`page` says {content} where it means the subfolder."""
        self._files, digest = sorted(os.listdir(self.staging)), hashlib.sha256()
        for name in self._files:
            with open(self.staging / name, "rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        self._content = f"dmtool-{digest.hexdigest()[:12]}"
        manifest = {
            "kind": KIND,
            "format_version": FORMAT_VERSION,
            **about,
            "content": self._content,
            "files": self._files,
        }
        (self.staging / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
        (self.staging / PAGE).write_text(page.replace("{content}", self._content), "utf-8")

    def commit(self) -> None:
        self._old = self._current()  # Another run may have ended meanwhile.
        (self.path / self._content).mkdir(exist_ok=True)
        old_content = self.path / (self._old["content"] if self._old else self._content)
        copy_access(old_content, self.path / self._content)
        for name in self._files:  # A file that is new takes after the page.
            copy_access(
                old_content / name if (old_content / name).exists() else self.path / PAGE, self.staging / name
            )
            os.replace(self.staging / name, self.path / self._content / name)
        for name in (MANIFEST, PAGE):
            copy_access(self.path / name, self.staging / name)
            os.replace(self.staging / name, self.path / name)
        if self._old and self._old["content"] != self._content:
            for name in self._old["files"]:
                (self.path / self._old["content"] / name).unlink(missing_ok=True)
            with suppress(OSError):  # The user has put something there.
                (self.path / self._old["content"]).rmdir()

    def _current(self) -> dict[str, Any] | None:
        return read_manifest(str(self.path)) if (self.path / MANIFEST).exists() else None

    def __enter__(self) -> "TrendFolder":
        return self

    def __exit__(self, *_: object) -> None:
        release(str(self.staging))
        if self._is_new:
            with suppress(OSError):
                self.path.rmdir()


def in_turn(name: str) -> AbstractContextManager[object]:
    """Runs that add to one folder wait for each other here."""
    parent, base = os.path.split(os.path.realpath(name))
    with refusing_to_write(name):
        os.makedirs(parent, exist_ok=True)
    return shared_lock(os.path.join(parent, f".{base}.lock"))


def read_manifest(folder: str) -> dict[str, Any]:
    path = Path(folder, MANIFEST)
    require(path.is_file(), f"{folder}: not a folder of trends, since it has no {MANIFEST}")
    with reading(str(path)):
        manifest = json.loads(path.read_bytes())
        require(
            isinstance(manifest, dict) and manifest.get("kind") == KIND, f"{path} was not written by dmtool"
        )
        require_version(str(path), manifest["format_version"], FORMAT_VERSION)
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in (manifest["content"], *manifest["files"])):
            raise ValueError("it lists files outside its folder")
    return manifest
