"""Near-duplicates. A list of strings is a list of paths, so data in memory comes as `Texts` or `Sets`."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dmtool.api.calls import Call, Options, Paths, calling, paths_in
from dmtool.errors import require
from dmtool.formats.columns import Columns
from dmtool.formats.inputs import Inputs
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.settings import Settings

__all__ = ["Pair", "Sets", "Settings", "Texts", "duplicates", "pairs"]


@dataclass(frozen=True)
class Texts:
    texts: Iterable[str]


@dataclass(frozen=True)
class Sets:
    """Each a collection of shingles, such as a row of an array. Shingles are compared as `str` spells them."""

    sets: Iterable[Iterable[object]]


Items = Paths | Texts | Sets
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
    require(not settings.transitive, "transitive is for duplicates(), not for pairs()")
    with calling(options, items, against) as call:
        return [
            Pair(_id(items, a), _id(against or items, b), jaccard)
            for batch in _search(call, items, settings, against, for_pairs=True).pairs()
            for a, b, jaccard in zip(batch.id_a, batch.id_b, batch.jaccard.tolist(), strict=True)
        ]


def duplicates(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
) -> dict[Id, Id]:
    """Each item that a clean corpus would drop, and the kept one that stands for it."""
    with calling(options, items, against) as call:
        return {
            _id(items, member): _id(against or items, kept)
            for batch in _search(call, items, settings, against, for_pairs=False).clusters()
            for kept, member in zip(batch.id_a, batch.id_b, strict=True)
        }


def _search(call: Call, items: Items, settings: Settings, against: Items | None, for_pairs: bool) -> Search:
    require(call.columns == Columns(), "lsh names its columns in Settings: text_field and id_field")
    other = None if against is None else _inputs(call, against)
    search = Search(call.engine, _inputs(call, items), settings, other, for_pairs)
    search.refuse_repeated_ids()
    return search


def _inputs(call: Call, items: Items) -> Inputs:
    if isinstance(items, Texts):
        require(not isinstance(items.texts, str), "Texts takes many strings, not one")
        format, lines = "jsonl", (json.dumps({"text": text}) for text in items.texts)
    elif isinstance(items, Sets):
        require(not hasattr(items.sets, "tocsr"), "for a sparse matrix, give Sets(matrix.tolil().rows)")
        format, lines = (
            "shingles",
            (" ".join([str(place), *map(_token, own)]) for place, own in enumerate(items.sets)),
        )
    else:
        require(paths_in(items), "expected paths, Texts or Sets")
        return call.inputs(items)
    with call.engine.scratch.new_file() as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    return call.own_file(file.name, format)


def _token(shingle: object) -> str:
    """As a file would spell it. One that no file could hold, being empty or having blanks, is escaped."""
    text = str(shingle)
    return text if re.fullmatch(r"[^\0- ]+", text) else f"\x7f{text.encode().hex()}"


def _id(items: Items, name: str) -> Id:
    return int(name) if isinstance(items, Texts | Sets) else name
