"""Near-duplicates. A list of strings is a list of paths, so data in memory comes as `Texts` or `Sets`."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.api.inputs import (
    LONE_COLUMN,
    Path,
    Paths,
    as_arrow,
    is_frame,
    paths_in,
    table_input,
    vector_input,
)
from dmtool.api.session import Session, open_session
from dmtool.errors import require
from dmtool.io import Columns, Input, Strings
from dmtool.jobs.lsh import run
from dmtool.jobs.lsh.documents import files_read, split_texts
from dmtool.jobs.lsh.emit import write_corpus, write_pairs
from dmtool.jobs.lsh.findings import Cleaning, Search, Summary, Update
from dmtool.jobs.lsh.index import Index
from dmtool.jobs.lsh.settings import Emit, Settings
from dmtool.jobs.lsh.truth import Scores, Truth
from dmtool.options import Options

__all__ = [
    "Cleaning", "Cosine", "Inclusion", "Index", "Pair", "Scores", "Sets", "Settings",
    "Summary", "Texts", "Truth", "Update",
    "duplicates", "files_read", "pairs", "search_in", "write_corpus", "write_pairs",
]  # fmt: skip


@dataclass(frozen=True)
class Texts:
    texts: Iterable[str]


@dataclass(frozen=True)
class Sets:
    """Each a collection of shingles, such as a row of an array. Shingles are compared as `str` spells them."""

    sets: Iterable[Iterable[object]]


Items = Paths | Texts | Sets | Any  # Or a data frame or an array, read as a file of it would be.
Id = str | int  # As a file spells it; for Texts and Sets, the position.


class Pair(NamedTuple):
    id_a: Id
    id_b: Id
    jaccard: float


class Inclusion(NamedTuple):
    """A pair by the measure `within` or `contains`."""

    id_a: Id
    id_b: Id
    share: float


class Cosine(NamedTuple):
    """A pair of vectors."""

    id_a: Id
    id_b: Id
    cosine: float


def pairs(
    items: Items, settings: Settings = Settings(), options: Options = Options(), *,
    against: Items | None = None, index: Path | None = None, update: bool = False,
) -> list[Pair | Inclusion | Cosine]:  # fmt: skip
    """Every pair that is at least as alike as the threshold.

    >>> pairs(Texts(["owl", "fox", "Owl"]))
    [Pair(id_a=0, id_b=2, jaccard=1.0)]
    >>> pairs(Texts(["What is two and two?"]), against=Texts(["Q: what is two and two? A: four"]))
    [Inclusion(id_a=0, id_b=0, share=1.0)]
    >>> pairs(np.array([[3, 4], [4, 0], [6, 8]]))
    [Cosine(id_a=0, id_b=2, cosine=1.0)]
    """
    require(not settings.transitive, "transitive is for duplicates(), not for pairs()")
    with _searched(items, settings, options, against, "pairs", index, update) as search:
        kind: Any = {"jaccard": Pair, "cosine": Cosine}.get(search.measure, Inclusion)
        other = items if against is None else against
        return [
            kind(*pair)
            for table in search.pairs().tables(search.engine)
            for pair in zip(
                _ids(items, table["id_a"]),
                _ids(other, table["id_b"]),
                table[search.measure].tolist(),
                strict=True,
            )
        ]


def duplicates(
    items: Items, settings: Settings = Settings(), options: Options = Options(), *,
    against: Items | None = None, index: Path | None = None, update: bool = False,
) -> dict[Id, Id]:  # fmt: skip
    """Each item that a clean corpus would drop, and the kept one that stands for it.

    >>> duplicates(Texts(["owl", "fox", "Owl"]))
    {2: 0}
    """
    with _searched(items, settings, options, against, "clusters", index, update) as search:
        other = items if against is None else against
        return {
            member: kept
            for table in search.clusters().tables(search.engine)
            for member, kept in zip(
                _ids(items, table["member_id"]), _ids(other, table["kept_id"]), strict=True
            )
        }


def search_in(
    session: Session,
    items: Items,
    settings: Settings,
    against: Items | None,
    emit: Emit,
    index: Index | None = None,
    written_as: str = "",
) -> Search:
    """`pairs` or `duplicates` on a running session, whose result is read in pieces."""
    require(
        Columns.of(session.options) == Columns(), "lsh names its columns in Settings: text_field and id_field"
    )
    other = None if against is None else _input(against)
    return run.search(
        session.engine, _input(items), other, session.options, settings, emit, index, written_as
    )


@contextmanager
def _searched(
    items: Items, settings: Settings, options: Options, against: Items | None, emit: Emit,
    index: Path | None, update: bool,
) -> Iterator[Search]:  # fmt: skip
    require(index or not update, "--update needs --index")
    with Index(os.fspath(index), settings, update) if index else nullcontext() as saved:
        with open_session(options, items, against) as session:
            yield (search := search_in(session, items, settings, against, emit, saved))
            search.update_index(keeps_duplicates=emit == "pairs")
        if saved is not None:
            saved.commit()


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
    if isinstance(items, np.ndarray) and items.ndim > 1:
        return vector_input(items)
    require(
        paths_in(items) or is_frame(items), "expected paths, a data frame, an array of vectors, Texts or Sets"
    )
    if paths_in(items):
        return paths_in(items)
    table = as_arrow(items)
    return table_input({"text": table[0]} if table.schema.names == [LONE_COLUMN] else table)


def _token(shingle: object) -> str:
    """As a file would spell it. One that no file could hold, being empty or having blanks, is escaped."""
    text = str(shingle)
    return text if re.fullmatch(r"[^\0- ]+", text) else f"\x7f{text.encode().hex()}"


def _ids(items: Items, names: Strings) -> Iterable[Id]:
    """An index may also hold the ids of files."""
    is_in_memory = isinstance(items, Texts | Sets | np.ndarray)
    return [int(name) if is_in_memory and name.isdecimal() else name for name in names.tolist()]
