"""Known pairs, to score a run against, and the course's way of spelling ids."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from dmtool.errors import InputError, require
from dmtool.io import Strings
from dmtool.io.columns import Cells
from dmtool.io.sources import ENCODING_HINT, read_file

_NUMBERED = re.compile(r"\D*([0-9]{1,100})")
_SIMILARITY = re.compile(r"0[.,]\d+|1([.,]0*)?")
MAX_HEADING_ROWS = 10


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    f1: float


class CourseNumbers(dict[str, int]):
    """151 for VIDEO_000000151."""

    def __init__(self) -> None:
        self._owners: dict[int, str] = {}

    def __missing__(self, name: str) -> int:
        match = _NUMBERED.fullmatch(name)
        if not match:
            raise InputError(f"--emit course needs ids that end in their one number, and {name!r} does not")
        number = self[name] = int(match[1])
        owner = self._owners.setdefault(number, name)
        require(owner == name, f"--emit course cannot tell {owner!r} from {name!r}, since both are {number}")
        return number


class Truth:
    """The file names an item by its whole id or by its number alone, and a pair in either order."""

    def __init__(self, path: str, encoding: str) -> None:
        self._path, self._rows = path, _numbered_rows(path, encoding)
        self._check(self._rows[MAX_HEADING_ROWS:])
        self._pairs: set[frozenset[str]] = set()
        self._names: set[str] = set()
        self._matched: set[frozenset[str]] = set()
        self._found = 0

    def start(self, ids: Strings) -> None:
        """Only the items' ids tell a header from a first pair."""
        rows = self._rows[_heading_rows([cells for _, cells in self._rows[:MAX_HEADING_ROWS]], ids) :]
        self._check(rows[:MAX_HEADING_ROWS])
        self._pairs = {frozenset(map(_spelling, cells[:2])) for _, cells in rows}
        self._names = set().union(*self._pairs)

    def _check(self, rows: list[tuple[int, list[str]]]) -> None:
        for number, cells in rows:
            is_pair = len(cells) == 2 or (len(cells) == 3 and _SIMILARITY.fullmatch(cells[2]))
            require(is_pair, f"{self._path}, line {number}: expected two ids")

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        for pair in pairs:
            self._found += 1
            for a in self._spellings(pair[0]):
                self._matched |= {frozenset((a, b)) for b in self._spellings(pair[1])} & self._pairs

    def scores(self) -> Scores:
        right = len(self._matched)
        precision = min(right / self._found, 1.0) if self._found else 1.0
        recall = right / len(self._pairs) if self._pairs else 1.0
        return Scores(precision, recall, 2 * precision * recall / (precision + recall or 1))

    def _spellings(self, name: str) -> set[str]:
        numbered = _NUMBERED.fullmatch(name)
        return {_spelling(name), _spelling(numbered[1] if numbered else name)} & self._names


def _numbered_rows(path: str, encoding: str) -> list[tuple[int, list[str]]]:
    """Each line is a list, with a separator of its own."""
    name, content = read_file(path)
    try:
        lines = [line.strip("\ufeff \t") for line in re.split(r"\r\n?|\n", content.decode(encoding))]
    except UnicodeError:
        raise InputError(f"{name}: not {encoding} text; {ENCODING_HINT}") from None
    offsets, items = Cells.of(Strings.of(lines)).items()
    cells = items.texts().tolist()
    rows = enumerate((cells[start:end] for start, end in itertools.pairwise(offsets.tolist())), 1)
    return [(number, row) for number, row in rows if row and lines[number - 1].split()[0] != "#"]


def _heading_rows(rows: list[list[str]], ids: Strings) -> int:
    """Counts the titles and the header: rows at the top that hold no id, nor anything shaped like one."""
    hashes, shapes = ids.hashes(), set(map(_shape, ids[:100].tolist())) - {"0"}
    for index, cells in enumerate(rows):
        if all(_spelling(cell).isdigit() for cell in cells[:2]) or shapes & set(map(_shape, cells)):
            return index
        if np.isin(hashes, Strings.of(cells).hashes()).any():
            return index
    return len(rows) if len(rows) < MAX_HEADING_ROWS else 0


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _spelling(name: str) -> str:
    """One spelling for 7, 007, 7.0 and 7e+00."""
    is_number = re.fullmatch(r"\d+(\.0*)?|\d(\.\d+)?[eE]\+?\d\d?", name) and len(name) < 100
    return str(int(Decimal(name))) if is_number else name
