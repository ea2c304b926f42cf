"""Known pairs, to score a run against, and the course's way of spelling ids."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from dmtool.errors import InputError, require
from dmtool.formats.small import numbered_lines

_NUMBERED = re.compile(r"\D*([0-9]{1,100})")
_HEADER = re.compile(r"(\D+)[1a] \1[2b]", re.IGNORECASE)


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    f1: float


def course_number(name: str) -> int:
    """151 for VIDEO_000000151."""
    match = _NUMBERED.fullmatch(name)
    if not match:
        raise InputError(f"--emit course needs ids that end in their one number, and {name!r} does not")
    return int(match[1])


class Truth:
    """The file names an item by its whole id or by its number alone, and a pair in either order."""

    def __init__(self, path: str, encoding: str) -> None:
        rows = [(number, _ids_in(line)) for number, line in numbered_lines(path, encoding)]
        self._pairs: set[frozenset[str]] = set()
        for number, ids in rows[_heading_rows([ids for _, ids in rows]) :]:
            require(_is_pair(ids), f"{path}, line {number}: expected two ids")
            self._pairs.add(frozenset(map(_spelling, ids[:2])))
        self._names = set().union(*self._pairs)
        self._matched: set[frozenset[str]] = set()
        self._found = 0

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


def _ids_in(line: str) -> list[str]:
    separator = next((mark for mark in "\t;,|" if mark in line), None)
    return [cell for part in line.split(separator) if (cell := part.strip().strip('"'))]


def _is_pair(ids: list[str]) -> bool:
    """A third field may hold the similarity, as in dmtool's own output."""
    return len(ids) == 2 or (len(ids) == 3 and bool(re.fullmatch(r"0[.,]\d+|1[.,]0*", ids[2])))


def _heading_rows(rows: list[list[str]]) -> int:
    """Counts the title and header rows: those at the top whose ids are shaped like no later row's."""
    shapes = [{re.sub(r"\d+", "0", _spelling(name)) for name in ids[:2]} for ids in rows]
    usual = set().union(*shapes[len(rows) // 2 :]) | {"0"}
    if not all("0" in shape for shape in usual):  # Ids are words, so a header cannot be told by shape.
        return int(bool(_HEADER.fullmatch(" ".join(rows[0][:2]))))
    return next((row for row, ids in enumerate(rows) if _is_pair(ids) and _is_like(shapes[row], usual)), 0)


def _is_like(shapes: set[str], usual: set[str]) -> bool:
    return bool(shapes & usual) or all(re.search(r"[_-]0$", shape) for shape in shapes)


def _spelling(name: str) -> str:
    """One spelling for 7, 007, 7.0 and 7e+00."""
    is_number = re.fullmatch(r"\d+(\.0*)?|\d(\.\d+)?[eE]\+?\d\d?", name) and len(name) < 100
    return str(int(Decimal(name))) if is_number else name
