"""The index's manifest: the settings that it was made with, and the files that count."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dmtool.errors import require
from dmtool.io.sources import blaming_input
from dmtool.jobs.lsh.index.keys import SavedTable
from dmtool.jobs.lsh.index.texts import SavedBatch
from dmtool.jobs.lsh.settings import Settings
from dmtool.store import FolderLayout, Kind, ManifestFolder

# This matches the name of every file that an update writes, such as texts-3 and keys-3-0.
INDEX_FILE = re.compile(r"(texts|keys)-\d+(-\d+)?")


def _listed_files(fields: Mapping[str, Any]) -> list[str]:
    return [entry["file"] for entry in [*fields["batches"], *fields["tables"]]]


LAYOUT = FolderLayout(
    Kind("lsh index", 1),
    "manifest.json",
    _listed_files,
    foreign_message="{folder}: not a dmtool index",
    lock_name=".lock",
    manifest_ending="\n",
)


@dataclass(frozen=True)
class IndexManifest:
    """What an index holds. The names and the order of the fields are part of its format.

    Attributes:
        settings: The settings that decide which records match.
        format: "text" or "shingles", once the index has any documents.
        batches: Its batches, in the order in which they were added.
        tables: Its key tables, in the order of their documents.
    """

    settings: dict[str, Any]
    format: str | None = None
    batches: list[SavedBatch] = field(default_factory=list)
    tables: list[SavedTable] = field(default_factory=list)


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that decide which records match, by the names of their flags."""
    unit, ngram = settings.shingling()
    return {
        "preset": settings.preset,
        "threshold": settings.least_similarity,
        "unit": unit,
        "ngram": ngram,
        "exact": settings.exact,
        "bands": None if settings.exact else settings.banding.bands,
        "rows": None if settings.exact else settings.banding.rows,
        "seed": settings.seed,
    }


def read_manifest(folder: ManifestFolder, settings: Settings) -> IndexManifest | None:
    """Return an index's manifest, or None if there is no index yet.

    Raises:
        InputError: If the folder holds something else, or the index was made with other settings.
    """
    contents = folder.read_manifest()
    if contents is None:
        _require_unused(folder)
        return None

    wanted = deciding_settings(settings)
    fields = contents.fields
    with blaming_input(folder.name):
        batches = [SavedBatch(**entry) for entry in fields["batches"]]
        tables = [SavedTable(**entry) for entry in fields["tables"]]
        manifest = IndexManifest(fields["settings"], fields["format"], batches, tables)
        saved = {name: manifest.settings[name] for name in wanted}
    differing = [_as_flag(name, value) for name, value in saved.items() if value != wanted[name]]
    require(not differing, f"{folder.name} was made with other settings: {', '.join(differing)}")
    return manifest


def require_whole_files(folder: ManifestFolder, manifest: IndexManifest) -> None:
    """Refuse an index whose files do not have the sizes that its manifest gives."""
    entries: list[SavedBatch | SavedTable] = [*manifest.batches, *manifest.tables]
    for entry in entries:
        path = folder.path / entry.file
        is_whole = INDEX_FILE.fullmatch(entry.file) and path.is_file() and path.stat().st_size == entry.size
        require(is_whole, f"{folder.name} is damaged: {entry.file} is missing or cut off")


def _require_unused(folder: ManifestFolder) -> None:
    """Refuse a folder with no manifest, unless all that it holds could be left from a first update that was killed."""
    with blaming_input(folder.name):
        names = os.listdir(folder.path) if os.path.exists(folder.path) else []
    is_unused = all(name.startswith(".") or INDEX_FILE.fullmatch(name) for name in names)
    require(is_unused, f"{folder.name}: not a dmtool index")


def _as_flag(name: str, value: object) -> str:
    """Spell a setting as the user would give it."""
    if value is None or value is False:
        return f"no --{name}"
    if value is True:
        return f"--{name}"
    return f"--{name} {value}"
