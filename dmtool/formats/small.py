"""Side files that are small enough to read in this process."""

import io
from collections.abc import Iterator

from dmtool.errors import InputError
from dmtool.formats.source import open_source, reading
from dmtool.formats.splits import ENCODING_HINT


def numbered_lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, stripped."""
    with open_source(path) as source, reading(source.name):
        try:
            for number, line in enumerate(io.TextIOWrapper(source.stream, encoding), 1):
                text = line.lstrip("\ufeff").strip()
                if text.strip(",;\t ") and text.split()[0] != "#":
                    yield number, text
        except UnicodeError:
            raise InputError(f"{source.name}: not {encoding} text; {ENCODING_HINT}") from None
