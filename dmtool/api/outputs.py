"""Turns where a caller wants a result, whether a path or an output that is open already, into one to write to."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dmtool.api.inputs import Path, paths_in
from dmtool.io import Output, RecordWriter, whole_file
from dmtool.io.folders import shards_read
from dmtool.io.output import refuse_overwriting
from dmtool.locations import is_url
from dmtool.options import Options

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
