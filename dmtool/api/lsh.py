"""Near-duplicates. A list of strings is a list of paths, so data in memory comes as `Texts` or `Sets`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from dmtool.api.session import (
    LONE_COLUMN,
    Paths,
    Session,
    as_arrow,
    is_frame,
    open_session,
    paths_in,
    table_input,
)
from dmtool.errors import require
from dmtool.io import Columns, Input, Strings
from dmtool.jobs.lsh import run
from dmtool.jobs.lsh.documents import split_texts
from dmtool.jobs.lsh.emit import write_pairs, write_unique
from dmtool.jobs.lsh.run import Cleaning, Search, Summary
from dmtool.jobs.lsh.settings import Emit, Settings
from dmtool.jobs.lsh.truth import Scores, Truth
from dmtool.options import Options

__all__ = [
    "Cleaning", "Pair", "Scores", "Sets", "Settings", "Summary", "Texts", "Truth",
    "duplicates", "pairs", "search_in", "write_pairs", "write_unique",
]  # fmt: skip


@dataclass(frozen=True)
class Texts:
    texts: Iterable[str]


@dataclass(frozen=True)
class Sets:
    """Each a collection of shingles, such as a row of an array. Shingles are compared as `str` spells them."""

    sets: Iterable[Iterable[object]]


Items = Paths | Texts | Sets | Any  # Or a data frame, which is read as a file of it would be.
Id = str | int  # As a file spells it; for data in memory, the position.


class Pair(NamedTuple):
    id_a: Id
    id_b: Id
    jaccard: float


def pairs(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
) -> list[Pair]:
    """Every pair that is at least as alike as the threshold.

    >>> pairs(Texts(["owl", "fox", "Owl"]))
    [Pair(id_a=0, id_b=2, jaccard=1.0)]
    """
    require(not settings.transitive, "transitive is for duplicates(), not for pairs()")
    with open_session(options, items, against) as session:
        return [
            pair
            for table in search_in(session, items, settings, against, "pairs").pairs().tables(session.engine)
            for pair in map(
                Pair,
                _ids(items, table["id_a"]),
                _ids(items if against is None else against, table["id_b"]),
                table["jaccard"].tolist(),
            )
        ]


def duplicates(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
) -> dict[Id, Id]:
    """Each item that a clean corpus would drop, and the kept one that stands for it.

    >>> duplicates(Texts(["owl", "fox", "Owl"]))
    {2: 0}
    """
    with open_session(options, items, against) as session:
        return {
            member: kept
            for table in search_in(session, items, settings, against, "clusters")
            .clusters()
            .tables(session.engine)
            for member, kept in zip(
                _ids(items, table["member_id"]),
                _ids(items if against is None else against, table["kept_id"]),
                strict=True,
            )
        }


def search_in(
    session: Session, items: Items, settings: Settings, against: Items | None, emit: Emit
) -> Search:
    require(
        Columns.of(session.options) == Columns(), "lsh names its columns in Settings: text_field and id_field"
    )
    other = None if against is None else _input(against)
    return run.search(session.engine, _input(items), other, session.options, settings, emit)


def _input(items: Items) -> Input:
    if isinstance(items, Texts):
        require(not isinstance(items.texts, str), "Texts takes many strings, not one")
        if not is_frame(items.texts):
            return partial(split_texts, items.texts, "lines")
        table = as_arrow(items.texts)
        columns = [name for name in table.schema.names if not name.startswith("__index_level")]
        require(
            len(columns) == 1,
            "Texts takes one column; for a table with ids or several fields, pass it as it is",
        )
        return table_input({"text": table[columns[0]]})
    if isinstance(items, Sets):
        require(not hasattr(items.sets, "tocsr"), "for a sparse matrix, give Sets(matrix.tolil().rows)")
        sets = as_arrow(items.sets)[0].to_pylist() if is_frame(items.sets) else items.sets
        return partial(
            split_texts, (" ".join(map(_token, [] if row is None else row)) for row in sets), "shingles"
        )
    require(paths_in(items) or is_frame(items), "expected paths, a data frame, Texts or Sets")
    if paths_in(items):
        return paths_in(items)
    table = as_arrow(items)
    return table_input({"text": table[0]} if table.schema.names == [LONE_COLUMN] else table)


def _token(shingle: object) -> str:
    """As a file would spell it. One that no file could hold, being empty or having blanks, is escaped."""
    text = str(shingle)
    return text if re.fullmatch(r"[^\0- ]+", text) else f"\x7f{text.encode().hex()}"


def _ids(items: Items, names: Strings) -> Iterable[Id]:
    return map(int, names.tolist()) if isinstance(items, Texts | Sets) else names.tolist()
