"""Turns where a caller wants a result, whether a path or an output that is open already, into one to write to."""

import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dmtool.api.inputs import Path, paths_in
from dmtool.io import Output, RecordWriter, whole_file
from dmtool.io.folders import members_of, shards_read
from dmtool.io.output import committing, refuse_overwriting
from dmtool.io.sources import File
from dmtool.locations import is_url
from dmtool.options import Options
from dmtool.store import OutputFolder, open_output_folder

# Given an input folder, this lists the files in it that a job would read.
FolderLister = Callable[[str, Options], Iterable[str]]


@contextmanager
def open_output(
    output: Path | Output,
    inputs: Sequence[Any] = (),
    options: Options = Options(),
    list_folder: FolderLister = shards_read,
) -> Iterator[Output]:
    """Yield a file to write to. A path's file appears when the block ends well, and an open output is its owner's.

    Args:
        output: A path, or an open output.
        inputs: What the call reads. A path that would replace one of their files is refused.
        options: They say which of an input folder's files are read.
        list_folder: Lists those files.
    """
    if isinstance(output, Output):
        yield output
        return

    name = os.fspath(output)
    if os.path.isfile(name) or is_url(name):
        files: list[str] = []
        for given in inputs:
            for path in paths_in(given):
                files += [path] if os.path.isfile(path) else [path, *list_folder(path, options)]
        refuse_overwriting(files, [name])
    with whole_file(name) as opened:
        yield opened


@contextmanager
def open_writer(
    output: Path | RecordWriter | None,
    inputs: Sequence[Any] = (),
    options: Options = Options(),
    list_folder: FolderLister = shards_read,
) -> Iterator[RecordWriter | None]:
    """Yield a writer of records, or None for no output. A path's suffix says the format. See `open_output`."""
    if output is None or isinstance(output, RecordWriter):
        yield output
        return

    with open_output(output, inputs, options, list_folder) as opened:
        writer = RecordWriter(opened)
        yield writer
        writer.close()


@contextmanager
def open_shard_folder(name: str, inputs: Sequence[Any]) -> Iterator[OutputFolder]:
    """Yield a folder of shards, which appears when the block ends well. `inputs` are what the call reads."""
    with committing(open_output_folder(name)) as folder:
        refuse_occupied_folder(folder, [path for given in inputs for path in paths_in(given)])
        yield folder


def refuse_occupied_folder(folder: OutputFolder, input_paths: Sequence[str]) -> None:
    """Refuse, before the work starts, a folder that holds an input, or a file that cannot be one of the shards."""
    existing = folder.existing_files()
    if not existing:
        return
    input_files = [file for path in input_paths for file in _files_of(path)]
    refuse_overwriting([file.location for file in input_files], existing)
    folder.refuse_other_files({os.path.basename(name) for file in input_files for name in _shard_names(file)})


def _files_of(path: str) -> list[File]:
    """Return the files of a folder or a wildcard, or else the one file at this path."""
    members = members_of(path)
    return list(members.values()) if members else [File.at(path)]


def _shard_names(file: File) -> list[str]:
    """Return the names that this file's shards may get. A shard is named after its file, or after a zip's member."""
    if file.name.lower().endswith(".zip") and os.path.isfile(file.location):
        # A zip that is damaged is reported when it is read.
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(file.location) as archive:
            return [file.name, *archive.namelist()]
    return [file.name]
