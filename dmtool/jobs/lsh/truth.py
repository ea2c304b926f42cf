"""Known pairs, which `--truth` scores a run against."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from dmtool.errors import InputError, require
from dmtool.io import Strings
from dmtool.io.columns import Cells
from dmtool.io.sources import ENCODING_HINT, read_file
from dmtool.jobs.lsh.course import NUMBERED_ID

# A title and a header are looked for only in this many rows at the top of the file.
MAX_HEADING_ROWS = 10
# A row is no heading if it has a cell that is shaped like an id, as VIDEO_7 is like VIDEO_151. The shapes are taken
# from this many of the input's first ids.
SHAPED_IDS = 100
# A longer string of digits is not read as a number, which would be slow.
MAX_DIGITS = 100

_SIMILARITY = re.compile(r"0[.,]\d+|1([.,]0*)?")
_WHOLE_NUMBER = re.compile(r"\d+(\.0*)?|\d(\.\d+)?[eE]\+?\d\d?")


@dataclass(frozen=True)
class TruthScores:
    """How the pairs that were found compare with the known ones.

    Attributes:
        precision: The share of the found pairs that are known.
        recall: The share of the known pairs that were found.
        f1: The harmonic mean of the two.
    """

    precision: float
    recall: float
    f1: float


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


class Truth:
    """The known pairs, and a tally of those that a run has found.

    The file names an item by its whole id or by its number alone, and a pair in either order. Call `start`, then `add`
    for all the pairs that are found, and then `scores`.
    """

    def __init__(self, path: str, encoding: str) -> None:
        """Read the file, and refuse at once any bad row that cannot be a heading."""
        self._path = path
        self._rows = _read_rows(path, encoding)
        self._require_pairs(self._rows[MAX_HEADING_ROWS:])
        self._known_pairs: set[frozenset[str]] = set()
        self._known_names: set[str] = set()
        self._matched_pairs: set[frozenset[str]] = set()
        self._found_count = 0

    def start(self, ids: Strings) -> None:
        """Settle which rows are pairs. Only the input's ids can tell a header from a first pair."""
        rows = self._rows[_count_heading_rows(self._rows[:MAX_HEADING_ROWS], ids) :]
        self._require_pairs(rows[:MAX_HEADING_ROWS])
        self._known_pairs = {frozenset(map(_plain_spelling, row.cells[:2])) for row in rows}
        self._known_names = set().union(*self._known_pairs)

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Count some pairs of ids as found."""
        for first, second in pairs:
            self._found_count += 1
            for first_name in self._known_spellings(first):
                spellings = {frozenset((first_name, name)) for name in self._known_spellings(second)}
                self._matched_pairs |= spellings & self._known_pairs

    def scores(self) -> TruthScores:
        """Return the scores of the pairs that have been added."""
        matched = len(self._matched_pairs)
        # The file may have one pair in two spellings, which then both match.
        precision = min(matched / self._found_count, 1.0) if self._found_count else 1.0
        recall = matched / len(self._known_pairs) if self._known_pairs else 1.0
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
        return TruthScores(precision, recall, f1)

    def _require_pairs(self, rows: list[_Row]) -> None:
        for line_number, cells in rows:
            is_pair = len(cells) == 2 or (len(cells) == 3 and _SIMILARITY.fullmatch(cells[2]))
            require(is_pair, f"{self._path}, line {line_number}: expected two ids")

    def _known_spellings(self, name: str) -> set[str]:
        """Return the names by which the file knows an id: the whole id, its number, both or neither."""
        spellings = {_plain_spelling(name)}
        numbered = NUMBERED_ID.fullmatch(name)
        if numbered:
            spellings.add(_plain_spelling(numbered[1]))
        return spellings & self._known_names


def _read_rows(path: str, encoding: str) -> list[_Row]:
    """Return the rows that are neither empty nor comments. Each line is read as a list with a separator of its own."""
    name, content = read_file(path)
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise InputError(f"{name}: not {encoding} text; {ENCODING_HINT}") from None
    lines = [line.strip("\ufeff \t") for line in re.split(r"\r\n?|\n", text)]
    offsets, items = Cells.of(Strings.of(lines)).items()
    cells = items.texts().tolist()

    rows = []
    for place, (start, end) in enumerate(itertools.pairwise(offsets.tolist())):
        words = lines[place].split()
        if end > start and words and words[0] != "#":
            rows.append(_Row(place + 1, cells[start:end]))
    return rows


def _count_heading_rows(first_rows: list[_Row], ids: Strings) -> int:
    """Count the titles and the header: the rows at the top that hold no id, nor anything shaped like one."""
    id_hashes = ids.hashes()
    # A bare number is no telling shape, since a title may have one too.
    id_shapes = {_shape(name) for name in ids[:SHAPED_IDS].tolist()} - {"0"}
    for place, (_, cells) in enumerate(first_rows):
        starts_with_numbers = all(_plain_spelling(cell).isdigit() for cell in cells[:2])
        has_shape_of_id = any(_shape(cell) in id_shapes for cell in cells)
        if starts_with_numbers or has_shape_of_id or np.isin(id_hashes, Strings.of(cells).hashes()).any():
            return place
    # So many rows cannot all be headings, and are taken for pairs of ids that the input lacks.
    if len(first_rows) == MAX_HEADING_ROWS:
        return 0
    return len(first_rows)


def _shape(name: str) -> str:
    """Return a name with each of its numbers as 0."""
    return re.sub(r"\d+", "0", name)


def _plain_spelling(name: str) -> str:
    """Return one spelling for 7, 007, 7.0 and 7e+00, and any other name as it is."""
    if len(name) < MAX_DIGITS and _WHOLE_NUMBER.fullmatch(name):
        return str(int(Decimal(name)))
    return name
