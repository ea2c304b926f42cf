"""A split's lines, and the account of bad ones that every reader keeps."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dmtool.errors import InputError
from dmtool.formats.splits import ENCODING_HINT, Split
from dmtool.kernels.bits import PADDING
from dmtool.kernels.text import find_lines
from dmtool.storage import Array

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 16
_AFTER_COMMENT_MARK = list(b"\0\t\n\r #-=")


@dataclass
class Tally:
    """What a worker knows of its split. Only the reader of all tallies can turn it into line numbers."""

    name: str
    is_first: bool
    lines: int
    unit: str = "line"
    bad: list[int] = field(default_factory=list)
    first_bad: tuple[int, str] | None = None

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}" if self.unit else self.name

    def reject(self, numbers: Array | list[int], cause: str) -> None:
        """Counts the records at these ascending numbers as bad, the first for the given cause."""
        self.bad.extend(map(int, numbers))
        if self.first_bad is None or numbers[0] < self.first_bad[0]:
            self.first_bad = (int(numbers[0]), cause)


class Ledger:
    """Takes the tallies in order. Stops at the first bad record, or counts them all."""

    def __init__(self, skip_bad: bool) -> None:
        self.skip_bad = skip_bad
        self.skipped = 0
        self._next_line = 1
        self._first_problem = ""

    def add(self, tally: Tally) -> int:
        """Gives the number, in its file, of the split's first line."""
        first_line = 1 if tally.is_first else self._next_line
        self._next_line = first_line + tally.lines
        if tally.first_bad and not self.skipped:
            number, cause = tally.first_bad
            self._first_problem = f"{tally.place(first_line + number)}: {cause}"
            if not self.skip_bad:
                raise InputError(f"{self._first_problem} (--skip-bad skips such records)")
        self.skipped += len(tally.bad)
        return first_line

    def close(self, good_records: int) -> None:
        if self.skipped and not good_records:
            raise InputError(f"every record is bad; the first is {self._first_problem}")


class Lines:
    """The lines of a split that are neither blank nor undecodable, as spans of `data`."""

    def __init__(self, split: Split, is_known_good: bool = False) -> None:
        self.data = split.read()
        self.starts, self.ends, self.numbers, count = find_lines(self.data)
        self.tally = Tally(split.name, split.is_first, count)
        if split.skip_lines:
            self.keep(self.numbers >= split.skip_lines)
        if not is_known_good:
            self._reject_undecodable()

    def __len__(self) -> int:
        return len(self.starts)

    def raw(self, line: int) -> bytes:
        return self.data[self.starts[line] : self.ends[line]].tobytes()

    def text(self, line: int) -> str:
        return self.raw(line).decode()

    def sample(self) -> list[str]:
        """The first lines, from which a reader works out the file's layout."""
        short = int((self.ends - self.starts)[:SAMPLE_LINES].cumsum().searchsorted(SAMPLE_BYTES))
        count = min(short + 8, len(self))
        return [self.text(line) for line in range(count)]

    def keep(self, which: Array) -> None:
        self.starts, self.ends, self.numbers = self.starts[which], self.ends[which], self.numbers[which]

    def reject(self, bad: Array, cause: Callable[[int], str]) -> None:
        """Drops the lines that the mask marks. `cause` explains one of them."""
        if bad.any():
            self.tally.reject(self.numbers[bad], cause(int(bad.argmax())))
            self.keep(~bad)

    def drop_comments(self) -> None:
        """`# note` and `#----` are comments; `#tag` may be an id."""
        self.keep(
            (self.data[self.starts] != ord("#")) | ~np.isin(self.data[self.starts + 1], _AFTER_COMMENT_MARK)
        )

    def _reject_undecodable(self) -> None:
        if not is_text(self.data[:-PADDING]):
            bad = [
                not is_text(self.data[start:end]) for start, end in zip(self.starts, self.ends, strict=True)
            ]
            self.reject(np.array(bad, bool), lambda _: f"undecodable text; {ENCODING_HINT}")


def is_text(data: Array) -> bool:
    """UTF-8, with no NUL."""
    try:
        return bool(
            data.view(np.int8).min(initial=1) > 0 or (data.all() and codecs.decode(data.data, "utf-8"))
        )
    except UnicodeDecodeError:
        return False
