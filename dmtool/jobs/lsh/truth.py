"""Known pairs, to score a run against, and the course's way of spelling ids."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dmtool.errors import InputError, require
from dmtool.formats.small import numbered_lines

_NUMBERED = re.compile(r"\D*([0-9]{1,100})")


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
    """Titles and a header are told from ids by having no digits, where every later row has them."""
    numbered = [_is_pair(ids) and all(re.search(r"\d", name) for name in ids) for ids in rows]
    first = numbered.index(True) if True in numbered else 0
    if (
        first < len(rows)
        and re.fullmatch(r"(\D+)1 \1[2]", " ".join(rows[first][:2]))
        and len(rows) > first + 1
    ):
        shapes = {re.sub(r"\d", "", ids[0]) for ids in rows[first + 1 :]}
        first += re.sub(r"\d", "", rows[first][0]) not in shapes and len(shapes) == 1  # Such as "id1,id2".
    return first if all(numbered[first:]) else 0


def _spelling(name: str) -> str:
    return name.lstrip("0") or "0" if name.isdigit() else name
