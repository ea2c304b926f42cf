"""The one sniffer: from a file's first bytes to its format and schema.

It only asks each of the job's formats in turn. The modules of this package hold the heuristics that they share.
"""

from dataclasses import dataclass

from dmtool.errors import InputError
from dmtool.io.compression import format_suffix
from dmtool.io.formats.base import BinaryFormat, InputSpec, TextFormat
from dmtool.io.schema import Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.sources import HEAD_BYTES

# The suffixes that can sway a format's sniffing, so that files that differ in them may not share a schema.
_TELLING_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Layout:
    """A text file's schema, and enough to tell quickly that another file shares it.

    Attributes:
        format: The schema's format.
        schema: How the file is laid out.
        preamble: All the bytes before its first record, such as titles and the header.
        fingerprint: What another file's name and first records must show, to take this layout without being sniffed.
            It is None if this file is too short to be a model for others.
    """

    format: TextFormat
    schema: Schema
    preamble: bytes
    fingerprint: object

    def fits(self, head: bytes, name: str) -> bool:
        """Return whether the file of this name, which starts with `head`, can be read with this layout."""
        if not head:
            return True
        if not head.startswith(self.preamble):
            return False
        return _fingerprint(self.format, self.schema, name, head, len(self.preamble)) == self.fingerprint


def binary_format(head: bytes, spec: InputSpec) -> BinaryFormat | None:
    """Return the job's binary format that --format names, or that a file's first bytes show. None means text."""
    formats = [format for format in spec.formats if isinstance(format, BinaryFormat)]
    for format in formats:
        if format.option == spec.options.format:
            return format
    return next((format for format in formats if format.recognises(head)), None)


def sniff(text: bytes, name: str, spec: InputSpec) -> Layout:
    """Return a text file's layout, as the first of the job's formats that takes the file sees it.

    Args:
        text: The file's first whole lines, in UTF-8.
        name: The file's name, for its suffix and for messages.
        spec: What the job reads.
    """
    sample = Sample.of(text, name)
    for format in spec.formats:
        if not isinstance(format, TextFormat):
            continue
        sniffed = format.sniff(sample, spec)
        if sniffed is None:
            continue
        schema, start = sniffed
        # A header with no line break after it might be just the start of another file's longer header.
        ends_with_line = start == 0 or text[start - 1] in b"\r\n"
        fingerprint = None
        if sample.lines and ends_with_line:
            fingerprint = _fingerprint(format, schema, name, text, start)
        return Layout(format, schema, text[:start], fingerprint)
    raise InputError(f"{name}: not in a format that this command reads")


def _fingerprint(format: TextFormat, schema: Schema, name: str, head: bytes, start: int) -> object:
    """Return what two files with one preamble must also share. This one's records begin at `head[start]`."""
    suffix = format_suffix(name)
    body = head[start : start + HEAD_BYTES]
    first_line = body.partition(b"\n")[0]
    telling_suffix = suffix if suffix in _TELLING_SUFFIXES else None
    return telling_suffix, format.fingerprint(first_line, body, schema)
