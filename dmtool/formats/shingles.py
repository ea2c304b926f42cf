"""Shingle files: an item a line, its id and then its shingles."""

import re
from dataclasses import dataclass

import numpy as np

from dmtool.formats.lines import Lines, Tally
from dmtool.formats.splits import Split
from dmtool.formats.strings import Strings
from dmtool.kernels.text import hash_tokens
from dmtool.storage import Array


@dataclass(frozen=True)
class Items:
    ids: Strings
    shingles: Array  # Hashed, in the input's order and with its repeats.
    offsets: Array
    numbers: Array  # Where each item stands in its split.
    tally: Tally


@dataclass(frozen=True)
class ShingleReader:
    separator: str = " "

    @classmethod
    def for_sample(cls, sample: list[str]) -> "ShingleReader":
        """A comma, semicolon or bar parts the shingles where white space alone does not."""
        for separator in ",;|":
            parted = [
                separator in line and all(word.endswith(separator) for word in line.split()[1:-1])
                for line in sample
                if len(re.split(rf"[\s{separator}]+", line.strip(), maxsplit=2)) > 1
            ]
            if 2 * sum(parted) > len(parted):
                return cls(separator)
        return cls()

    def read(self, split: Split, which: Array | None = None) -> Items:
        """The split's items, or only those at the given line numbers."""
        lines = Lines(split)
        if which is None:
            # "# note" is a comment; "#tag" may be an id.
            lines.keep((lines.data[lines.starts] != ord("#")) | (lines.data[lines.starts + 1] > ord(" ")))
        else:
            lines.keep(lines.numbers.searchsorted(which))
        hashes = np.empty((lines.ends - lines.starts).sum() // 2, np.uint64)
        starts, ends, offsets = hash_tokens(lines.data, lines.starts, lines.ends, ord(self.separator), hashes)
        named = np.flatnonzero(ends > starts)  # A spreadsheet saves an empty row as separators alone.
        ids = Strings.from_spans(lines.data, starts[named], ends[named])
        return Items(
            ids,
            hashes[: offsets[-1]],
            np.append(offsets[named], offsets[-1]),
            lines.numbers[named],
            lines.tally,
        )
