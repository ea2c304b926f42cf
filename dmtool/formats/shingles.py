"""Shingle files: an item a line, its id and then its shingles."""

import re
from dataclasses import dataclass

import numpy as np

from dmtool.formats.lines import Lines, Tally
from dmtool.formats.splits import Split
from dmtool.formats.strings import Strings
from dmtool.kernels.tables import first_cells
from dmtool.kernels.text import hash_tokens
from dmtool.storage import Array, offsets_of


@dataclass(frozen=True)
class Items:
    ids: Strings
    shingles: Array  # Hashed, in the input's order and with its repeats.
    offsets: Array
    numbers: Array  # Where each item stands in its split.
    tally: Tally


@dataclass(frozen=True)
class ShingleReader:
    after_id: str = " "
    separator: str = " "  # Any other joins white space, as do quotes and square brackets.

    @classmethod
    def for_lines(cls, lines: Lines) -> "ShingleReader":
        lines.drop_comments()
        lines.keep(
            np.argsort(lines.starts - lines.ends, kind="stable")[: len(lines) // 2 + 1]
        )  # No bare ids.
        sample = [line.strip() for line in lines.sample()]
        cut = [found for line in sample if (found := re.match(r'("[^"]*"|[^\s,;|]*)([\s,;|])(.*)', line))]
        if all("\t" in found[0] for found in cut) and any(found[2] != "\t" for found in cut):
            return cls("\t", _list_mark([found[0].split("\t", 1)[1] for found in cut]))
        for mark in ",;|":
            if 2 * sum(found[2] == mark for found in cut) > len(cut):
                return cls(mark, mark)
        return cls(" ", _list_mark([found[3] for found in cut]))

    def read(self, split: Split, which: Array | None = None) -> Items:
        """The split's items, or only those at the given line numbers."""
        lines = Lines(split)
        if which is None:
            lines.drop_comments()
        else:
            lines.keep(lines.numbers.searchsorted(which))
        starts, ends, rests = first_cells(lines.data, lines.starts, lines.ends, ord(self.after_id))
        hashes = np.empty((lines.ends - lines.starts).sum() // 2 + 1, np.uint64)
        offsets = hash_tokens(lines.data, rests, lines.ends, ord(self.separator), hashes)
        counts, is_named = (
            np.diff(offsets),
            ends > starts,
        )  # A spreadsheet saves an empty row as separators alone.
        if (is_bad := ~is_named & (counts > 0)).any():
            lines.tally.reject(lines.numbers[is_bad], "the id is missing")
            hashes = hashes[: offsets[-1]][np.repeat(is_named, counts)]
        offsets = offsets_of(counts[is_named])
        ids = Strings.from_spans(lines.data, starts[is_named], ends[is_named])
        return Items(ids, hashes[: offsets[-1]], offsets, lines.numbers[is_named], lines.tally)


def _list_mark(rests: list[str]) -> str:
    """A comma where the shingles are a list such as `1,2,3` or `[1, 2, 3]`."""
    lists = [rest.count(",") > 1 and all(word.endswith(",") for word in rest.split()[:-1]) for rest in rests]
    return "," if 2 * sum(lists) > len(lists) else " "
