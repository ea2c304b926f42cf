"""Near-duplicates among texts, sets of shingles, vectors and pictures.

`search` and `remove` are the whole of `dmtool lsh`, and `pairs`, `links` and `duplicates` give its commonest results
as plain Python values. A list of strings is a list of paths, so data in memory comes as `Texts`, `Sets` or `Pictures`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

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
from dmtool.api.outputs import open_output
from dmtool.api.session import Session, session_for
from dmtool.errors import require
from dmtool.io import Input, Strings, Table
from dmtool.io.formats.lines import LINES
from dmtool.io.formats.pictures import MAX_FILE_BYTES
from dmtool.jobs.lsh.emit import Destination, Emitter, FileDestination
from dmtool.jobs.lsh.formats import SHINGLES
from dmtool.jobs.lsh.index import SavedIndex
from dmtool.jobs.lsh.index.folder import IndexFolder
from dmtool.jobs.lsh.index.removal import Removal, read_take_down, remove_records
from dmtool.jobs.lsh.run import find_similar
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.settings import PAIR_OUTPUTS, RECORD_OUTPUTS, Emit, Measure, Settings
from dmtool.jobs.lsh.sides import open_input, open_other_side
from dmtool.jobs.lsh.sources import files_read, split_texts
from dmtool.jobs.lsh.summary import Cleaning, IndexUpdate, RunFacts, Summary, outcome_of
from dmtool.jobs.lsh.trimming.field import require_trimmable
from dmtool.jobs.lsh.trimming.figures import Trimming
from dmtool.jobs.lsh.truth import Truth, TruthScores
from dmtool.options import Options
from dmtool.outcome import Outcome

if TYPE_CHECKING:
    from dmtool.jobs.lsh.trimming.run import TrimmedCorpus

__all__ = [
    "Cleaning",
    "Cosine",
    "Destination",
    "Inclusion",
    "IndexUpdate",
    "Pair",
    "Pictures",
    "Removal",
    "SearchResult",
    "Sets",
    "Settings",
    "Summary",
    "Texts",
    "Trimming",
    "TruthScores",
    "duplicates",
    "files_read",
    "links",
    "pairs",
    "remove",
    "search",
]


@dataclass(frozen=True)
class Texts:
    """Documents in memory: strings, or one column of a data frame. Their ids are their positions."""

    texts: Iterable[str]


@dataclass(frozen=True)
class Sets:
    """Collections of shingles in memory, such as the rows of an array. Shingles are compared as `str` spells them."""

    sets: Iterable[Iterable[object]]


@dataclass(frozen=True)
class Pictures:
    """Pictures in memory: the bytes or paths of image files, Pillow's images, or arrays of uint8 pixels.

    Their ids are their positions.
    """

    pictures: Iterable[Any]


# `Any` stands for a data frame or an array of vectors, which is read as a file of it would be.
Items = Paths | Texts | Sets | Pictures | Any
# An id is as a file spells it. For `Texts`, `Sets`, `Pictures` and arrays, it is the position.
Id = str | int


class Pair(NamedTuple):
    """A pair by Jaccard similarity."""

    id_a: Id
    id_b: Id
    jaccard: float


class Inclusion(NamedTuple):
    """A pair by the measure `within`, `contains` or `overlap`."""

    id_a: Id
    id_b: Id
    share: float


class Cosine(NamedTuple):
    """A pair of vectors, pictures or records."""

    id_a: Id
    id_b: Id
    cosine: float


_PAIR_TYPES: dict[Measure, type[Pair | Inclusion | Cosine]] = {
    "jaccard": Pair,
    "within": Inclusion,
    "contains": Inclusion,
    "overlap": Inclusion,
    "cosine": Cosine,
}


@dataclass
class SearchResult:
    """What `search` found.

    Attributes:
        measure: The measure of similarity that was used, which also names the third column of a table of pairs.
        tables: The result in pieces, if it was not written to an output. Each has its columns by their names.
    """

    measure: Measure
    tables: list[Table] = field(repr=False)
    _facts: RunFacts = field(repr=False)
    _writing_notes: list[str] = field(repr=False)

    @cached_property
    def outcome(self) -> Outcome:
        """The run's closing sentence, figures and notes."""
        outcome = outcome_of(self._facts)
        outcome.notes.extend(self._writing_notes)
        return outcome


def search(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    emit: Emit = "pairs",
    output: Path | Destination | None = None,
    against: Items | None = None,
    index: Path | None = None,
    update: bool = False,
    batch: str | None = None,
    truth: Path | None = None,
    before_commit: Callable[[Outcome], object] | None = None,
    session: Session | None = None,
) -> SearchResult:
    """Find near-duplicates, and write their pairs, their clusters, or the corpus without them.

    Args:
        items: Paths, a data frame, an array of vectors, `Texts`, `Sets` or `Pictures`.
        settings: What counts as a pair, which fields to read, and which duplicate stays.
        options: Where to run, and how to read.
        emit: What to write: "pairs", "links", "course", "clusters", "unique" or "marked".
        output: The file to write. Without one, pairs and clusters are returned in the result's `tables`.
        against: Another collection, with which the items are matched instead of with each other.
        index: A folder of earlier batches, with which the items are matched as well as with each other.
        update: Whether to add the items to the index, or make it.
        batch: The name of this batch in the index. The same name again replaces it.
        truth: A file of known pairs, to score the run against.
        before_commit: Is called with the outcome once all is written, while its report can still be drawn. If it
            raises, neither the output file nor the index is changed.
        session: A running session to use, in place of a new one.

    >>> search(Texts(["owl", "fox", "Owl"]), emit="clusters").outcome.sentence
    'Kept 2 of 3 items.'
    """
    require(emit in get_args(Emit), f"--emit must be one of {', '.join(get_args(Emit))}")
    wants_all_pairs = emit in PAIR_OUTPUTS
    has_against = against is not None
    require(wants_all_pairs or not truth, "--truth needs --emit pairs, links or course")
    require(index or not update, "--update needs --index")
    require(index or batch is None, "--batch needs --index")
    settings.check_use(emit, has_against=has_against, has_index=bool(index))
    if emit in RECORD_OUTPUTS:
        require(output is not None, f"--emit {emit} needs --output")
        require(
            not isinstance(items, Texts | Sets | Pictures),
            f"--emit {emit} needs files, a data frame or an array",
        )

    # The index is the outermost, so that it is committed only after the output has appeared.
    with (
        _committed_index(index, settings, batch, is_updated=update) as saved,
        session_for(session, options, items, against, takes=("format", "header")) as session,
        _open_destination(output, [items, against, truth], settings, session.options) as destination,
    ):
        engine = session.engine
        options = session.options
        known_pairs = Truth(os.fspath(truth), options.encoding) if truth else None
        emitter = Emitter(emit, destination, paths_in(items), options.encoding, known_pairs)

        side = open_input(
            engine, _as_input(items), options, settings, emit, has_against=has_against, has_index=bool(index)
        )
        emitter.require_fitting_name(side.schema)
        if settings.trim:
            require_trimmable(side.schema, side.settings)
        other = open_other_side(engine, _as_input(against), options, side) if has_against else None
        finished = find_similar(engine, side, other, saved, emit)
        trimmed = _trim(finished) if settings.trim else None
        emitter.write(finished, trimmed)

        added = None
        if saved is not None and update:
            added = saved.add(finished.corpus, finished.duplicates.seconds, saves_duplicates=wants_all_pairs)
        facts = RunFacts.gather(
            finished, is_cleaning=not wants_all_pairs, added=added, truth=known_pairs, trimmed=trimmed
        )
        result = SearchResult(finished.measure, emitter.tables, facts, emitter.notes)
        if before_commit is not None:
            before_commit(result.outcome)
        engine.check_inputs()  # If an input file has changed meanwhile, nothing is committed.
    return result


def pairs(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
    index: Path | None = None,
    update: bool = False,
    batch: str | None = None,
    session: Session | None = None,
) -> list[Pair | Inclusion | Cosine]:
    """Return every pair that is at least as alike as the threshold, in input order.

    The arguments are those of `search`.

    >>> pairs(Texts(["owl", "fox", "Owl"]))
    [Pair(id_a=0, id_b=2, jaccard=1.0)]
    >>> pairs(Texts(["What is two and two?"]), against=Texts(["Q: what is two and two? A: four"]))
    [Inclusion(id_a=0, id_b=0, share=1.0)]
    >>> pairs(np.array([[3, 4], [4, 0], [6, 8]]))
    [Cosine(id_a=0, id_b=2, cosine=1.0)]
    """
    require(not settings.transitive, "transitive is for duplicates(), not for pairs()")
    result = search(
        items, settings, options, against=against, index=index, update=update, batch=batch, session=session
    )
    return _pairs_in(result, items, items if against is None else against)


def links(
    items: Items,
    against: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    session: Session | None = None,
) -> list[Pair | Inclusion | Cosine]:
    """Give each item at most one partner in the other collection, the best matches first. They come in input order.

    The arguments are those of `search`.

    >>> ours = Texts(["Acme Tools Ltd", "Acme Toys"])
    >>> theirs = Texts(["ACME toys", "Zenith", "Acme Tools Limited"])
    >>> [(link.id_a, link.id_b) for link in links(ours, theirs, Settings(preset="records"))]
    [(0, 2), (1, 0)]
    """
    result = search(items, settings, options, emit="links", against=against, session=session)
    return _pairs_in(result, items, against)


def _pairs_in(result: SearchResult, items: Items, other_items: Items) -> list[Pair | Inclusion | Cosine]:
    all_pairs: list[Pair | Inclusion | Cosine] = []
    for table in result.tables:
        first_ids = _ids(items, table["id_a"])
        second_ids = _ids(other_items, table["id_b"])
        all_pairs += map(_PAIR_TYPES[result.measure], first_ids, second_ids, table[result.measure].tolist())
    return all_pairs


def duplicates(
    items: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
    index: Path | None = None,
    update: bool = False,
    batch: str | None = None,
    session: Session | None = None,
) -> dict[Id, Id]:
    """Return each item that a clean corpus would drop, with the kept one that stands for it.

    The arguments are those of `search`.

    >>> duplicates(Texts(["owl", "fox", "Owl"]))
    {2: 0}
    """
    result = search(
        items,
        settings,
        options,
        emit="clusters",
        against=against,
        index=index,
        update=update,
        batch=batch,
        session=session,
    )
    other_items = items if against is None else against
    keepers: dict[Id, Id] = {}
    for table in result.tables:
        keepers.update(zip(_ids(items, table["member_id"]), _ids(other_items, table["kept_id"]), strict=True))
    return keepers


def _trim(finished: Search) -> "TrimmedCorpus":
    # A run without --trim does not wait for its kernels.
    from dmtool.jobs.lsh.trimming.run import trim_corpus

    return trim_corpus(finished)


def remove(
    records: Paths | Any,
    index: Path,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    batch: str | None = None,
    before_commit: Callable[[Outcome], object] | None = None,
    session: Session | None = None,
) -> Outcome:
    """Take records out of an index by their ids, so that their texts leave the disk and match nothing.

    Args:
        records: Paths or a data frame, with the records' ids. A lone column, such as a Series, is the ids.
        index: The index's folder.
        settings: Its `id_field` names the field of the ids. An index needs none of the others to be changed.
        options: Where to run, and how to read.
        batch: The batch to take them from. It is needed where several batches have one of the ids.
        before_commit: Is called with the outcome once all is written. If it raises, the index is not changed.
        session: A running session to use, in place of a new one.
    """
    require(not settings.trim, "--remove only changes the index, and cannot be used with --trim")
    with (
        IndexFolder(os.fspath(index), is_changed=True) as folder,
        session_for(session, options, records, takes=("format", "header")) as session,
    ):
        take_down = read_take_down(session.engine, _ids_as_input(records), session.options, settings)
        outcome = remove_records(session.engine, folder, take_down, batch)
        if before_commit is not None:
            before_commit(outcome)
        session.engine.check_inputs()  # If a file of ids has changed meanwhile, nothing is committed.
        folder.commit()
    return outcome


@contextmanager
def _committed_index(
    index: Path | None, settings: Settings, batch: str | None, *, is_updated: bool
) -> Iterator[SavedIndex | None]:
    """Yield the open index, if there is one, and commit it when the block ends without an error."""
    if not index:
        yield None
        return
    with SavedIndex(os.fspath(index), settings, batch, is_updated=is_updated) as saved:
        yield saved
        saved.commit()


@contextmanager
def _open_destination(
    output: Path | Destination | None, inputs: list[Items], settings: Settings, options: Options
) -> Iterator[Destination | None]:
    """Yield the output as a destination. A path is opened here, unless it would replace one of the inputs' files."""
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    with open_output(output, inputs, options, partial(files_read, settings)) as file:
        destination = FileDestination(file)
        yield destination
        destination.close()


def _as_input(items: Items) -> Input:
    """Turn whatever the caller passed into an input that the job can read."""
    if isinstance(items, Texts):
        return _texts_as_input(items.texts)
    if isinstance(items, Sets):
        return _sets_as_input(items.sets)
    if isinstance(items, Pictures):
        return _pictures_as_input(items.pictures)
    if isinstance(items, np.ndarray) and items.ndim > 1:
        return vector_input(items)
    if paths_in(items):
        return paths_in(items)

    require(is_frame(items), "expected paths, a data frame, an array of vectors, Texts, Sets or Pictures")
    table = as_arrow(items)
    if table.schema.names == [LONE_COLUMN]:
        return table_input({"text": table[0]})
    return table_input(table)


def _ids_as_input(records: Paths | Any) -> Input:
    if paths_in(records):
        return paths_in(records)
    require(is_frame(records), "expected paths or a data frame, with the ids of the records to remove")
    table = as_arrow(records)
    return table_input({"id": table[0]} if table.schema.names == [LONE_COLUMN] else table)


def _texts_as_input(texts: Iterable[str]) -> Input:
    require(not isinstance(texts, str), "Texts takes many strings, not one")
    if not is_frame(texts):
        return partial(split_texts, texts, LINES)
    table = as_arrow(texts)
    # Arrow adds columns with such names for a pandas frame's index.
    columns = [name for name in table.schema.names if not name.startswith("__index_level")]
    require(
        len(columns) == 1, "Texts takes one column; for a table with ids or several fields, pass it as it is"
    )
    return table_input({"text": table[columns[0]]})


def _sets_as_input(sets: Iterable[Iterable[object] | None]) -> Input:
    require(not hasattr(sets, "tocsr"), "for a sparse matrix, give Sets(matrix.tolil().rows)")
    if is_frame(sets):
        sets = as_arrow(sets)[0].to_pylist()
    lines = ("" if shingles is None else " ".join(map(_token, shingles)) for shingles in sets)
    return partial(split_texts, lines, SHINGLES)


def _pictures_as_input(pictures: Iterable[Any]) -> Input:
    """Return pictures as a table with one column, of the type that Hugging Face gives its images."""
    import pyarrow as pa  # Arrow and Pillow are slow to import.

    from dmtool.pictures.given import file_bytes, refuse_lone_picture

    refuse_lone_picture(pictures)
    files = [
        None if picture is None else {"bytes": file_bytes(picture, MAX_FILE_BYTES)} for picture in pictures
    ]
    column = pa.array(files, pa.struct({"bytes": pa.large_binary(), "path": pa.string()}))
    return table_input({"picture": column})


def _token(shingle: object) -> str:
    """Spell a shingle as one token of a list that spaces separate.

    One that is empty, or has a space or a control character, is spelt as DEL and then its bytes in hexadecimal.
    """
    text = str(shingle)
    return text if re.fullmatch(r"[^\0- ]+", text) else f"\x7f{text.encode().hex()}"


def _ids(items: Items, names: Strings) -> list[Id]:
    """Turn the names in a result into ids. Those of data in memory are positions, and become integers.

    A name that is no number stays a string even then, since it may come from a file that was saved in an index.
    """
    is_in_memory = isinstance(items, Texts | Sets | Pictures | np.ndarray)
    return [int(name) if is_in_memory and name.isdecimal() else name for name in names.tolist()]
