"""Near-duplicates among texts, sets of shingles, vectors and pictures.

`search` and `remove` are the whole of `dmtool lsh`, and `pairs`, `links`, `duplicates` and `unique` give its commonest
results as plain Python values. A list of strings is a list of paths, so data in memory comes as a data frame, an
array, `Texts`, `Sets` or `Pictures`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from dmtool.api.doubts import warn_of_doubts
from dmtool.api.frames import library_of, rows_where
from dmtool.api.inputs import (
    LONE_COLUMN,
    Path,
    Paths,
    as_arrow,
    collected,
    is_frame,
    paths_in,
)
from dmtool.api.lsh_items import Items, Pictures, Sets, Texts, as_input, ids_as_input
from dmtool.api.lsh_results import PAIR_TYPES, Cosine, Duplicates, IdReader, Inclusion, Pair, Pairs, id_reader
from dmtool.api.outputs import open_output, open_shard_folder
from dmtool.api.session import Session, session_for
from dmtool.errors import require
from dmtool.io import Table
from dmtool.jobs.lsh.emit import Destination as Destination
from dmtool.jobs.lsh.emit import Emitter, FileDestination, FolderDestination
from dmtool.jobs.lsh.index import SavedIndex
from dmtool.jobs.lsh.index.folder import IndexFolder
from dmtool.jobs.lsh.index.removal import Removal as Removal
from dmtool.jobs.lsh.index.removal import read_take_down, remove_records
from dmtool.jobs.lsh.run import find_similar
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.settings import BY_SHARD, PAIR_OUTPUTS, RECORD_OUTPUTS, Emit, Measure, Settings
from dmtool.jobs.lsh.sides import open_input, open_other_side
from dmtool.jobs.lsh.sources import files_read as files_read
from dmtool.jobs.lsh.summary import Cleaning as Cleaning
from dmtool.jobs.lsh.summary import IndexUpdate as IndexUpdate
from dmtool.jobs.lsh.summary import (
    RunFacts,
    outcome_of,
)
from dmtool.jobs.lsh.summary import Summary as Summary
from dmtool.jobs.lsh.trimming.field import require_trimmable
from dmtool.jobs.lsh.trimming.figures import Trimming as Trimming
from dmtool.jobs.lsh.truth import Truth
from dmtool.jobs.lsh.truth import TruthScores as TruthScores
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.store import is_folder_name

if TYPE_CHECKING:
    from dmtool.jobs.lsh.trimming.run import TrimmedCorpus

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Cosine",
    "Inclusion",
    "Pair",
    "Pictures",
    "SearchResult",
    "Sets",
    "Settings",
    "Texts",
    "duplicates",
    "links",
    "pairs",
    "remove",
    "search",
    "unique",
]


def __dir__() -> list[str]:
    return __all__


_POSITION_COLUMN = "__position__"


@dataclass(repr=False)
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

    def __repr__(self) -> str:
        return f"SearchResult({self.outcome.sentence!r})"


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
        output: The file to write, or a folder of shards if it ends in a slash. Without one,
            pairs and clusters are returned in the result's `tables`.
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
    _require_settings(settings)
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
        if index:
            engine.require_shared([os.fspath(index)])
        known_pairs = Truth(os.fspath(truth), options.encoding) if truth else None
        emitter = Emitter(emit, destination, paths_in(items), options.encoding, known_pairs)

        side = open_input(
            engine, as_input(items), options, settings, emit, has_against=has_against, has_index=bool(index)
        )
        emitter.require_fitting_name(side.schema)
        if settings.trim:
            require_trimmable(side.schema, side.settings)
        other = open_other_side(engine, as_input(against), options, side) if has_against else None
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
    warn_of_doubts(result.outcome.notes)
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
) -> Pairs:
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
    items, against = collected(items), collected(against)
    id_readers = _id_readers(items, against, settings, index)
    result = search(
        items, settings, options, against=against, index=index, update=update, batch=batch, session=session
    )
    return _pairs_in(result, items, id_readers)


def links(
    items: Items,
    against: Items,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    session: Session | None = None,
) -> Pairs:
    """Give each item at most one partner in the other collection, the best matches first. They come in input order.

    The arguments are those of `search`.

    >>> ours = Texts(["Acme Tools Ltd", "Acme Toys"])
    >>> theirs = Texts(["ACME toys", "Zenith", "Acme Tools Limited"])
    >>> [(link.id_a, link.id_b) for link in links(ours, theirs, Settings(preset="records"))]
    [(0, 2), (1, 0)]
    """
    items, against = collected(items), collected(against)
    id_readers = _id_readers(items, against, settings, index=None)
    result = search(items, settings, options, emit="links", against=against, session=session)
    return _pairs_in(result, items, id_readers)


def _pairs_in(result: SearchResult, items: Items, id_readers: list[IdReader]) -> Pairs:
    ids_of, other_ids_of = id_readers
    found = Pairs()
    for table in result.tables:
        similarities = table[result.measure].tolist()
        found += map(
            PAIR_TYPES[result.measure], ids_of(table["id_a"]), other_ids_of(table["id_b"]), similarities
        )
    found.outcome = replace(result.outcome, draw=None)
    found.measure = result.measure
    found.frame_library = library_of(items)
    return found


def _id_readers(
    items: Items, against: Items | None, settings: Settings, index: Path | None
) -> list[IdReader]:
    """Return the `id_reader` of the items, and that of whatever they were matched with."""
    _require_settings(settings)
    ids_of = id_reader(items, settings.id_field, uses_labels=not index)
    if against is None:
        return [ids_of, ids_of]
    return [ids_of, id_reader(against, settings.against_id_field or settings.id_field, uses_labels=not index)]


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
) -> Duplicates:
    """Return each item that a clean corpus would drop, with the kept one that stands for it.

    The arguments are those of `search`.

    >>> duplicates(Texts(["owl", "fox", "Owl"]))
    {2: 0}
    """
    items, against = collected(items), collected(against)
    ids_of, other_ids_of = _id_readers(items, against, settings, index)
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
    keepers = Duplicates()
    for table in result.tables:
        keepers.update(zip(ids_of(table["member_id"]), other_ids_of(table["kept_id"]), strict=True))
    keepers.outcome = replace(result.outcome, draw=None)
    keepers.frame_library = library_of(items)
    return keepers


def unique(
    items: Any,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    against: Items | None = None,
    session: Session | None = None,
) -> Any:
    """Return a data frame, a column or an array of vectors without its near-duplicates, as the same kind of thing.

    Rows keep their order, and in pandas their index. The other arguments are those of `search`.

    >>> import pandas as pd
    >>> unique(pd.DataFrame({"text": ["owl", "fox", "Owl"]})).text.tolist()
    ['owl', 'fox']
    """
    require(
        is_frame(items) or isinstance(items, np.ndarray),
        "unique takes a data frame, a column or an array; for files, give search(emit='unique', output=...)",
    )
    _require_settings(settings)
    require(not settings.trim, "--trim changes texts, so it needs search(emit='unique', output=...)")
    rows = collected(items)
    searched = rows
    if is_frame(rows) and (table := as_arrow(rows)).schema.names != [LONE_COLUMN]:
        # The frame's own ids may repeat, so its rows go by their positions.
        searched = table.append_column(_POSITION_COLUMN, [np.arange(len(table))])
        settings = replace(settings, id_field=_POSITION_COLUMN)
        if against is not None and not settings.against_id_field:
            settings = replace(settings, against_id_field=BY_SHARD)
    elif is_frame(rows):
        searched = table[0]

    is_kept = np.ones(len(rows), bool)
    is_kept[list(duplicates(searched, settings, options, against=against, session=session))] = False
    if isinstance(rows, np.ndarray):
        return rows[is_kept]
    kept = rows_where(rows, is_kept)
    return kept if rows is items else kept.lazy()


def _require_settings(settings: object) -> None:
    require(
        isinstance(settings, Settings), "lsh.Settings come second; name any later argument, as in options=..."
    )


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
        session.engine.require_shared([os.fspath(index)])
        take_down = read_take_down(session.engine, ids_as_input(records), session.options, settings)
        outcome = remove_records(session.engine, folder, take_down, batch)
        if before_commit is not None:
            before_commit(outcome)
        session.engine.check_inputs()  # If a file of ids has changed meanwhile, nothing is committed.
        folder.commit()
    warn_of_doubts(outcome.notes)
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
    if is_folder_name(os.fspath(output)):
        with open_shard_folder(os.fspath(output), inputs) as folder:
            yield FolderDestination(folder)
        return
    with open_output(output, inputs, options, partial(files_read, settings)) as file:
        destination = FileDestination(file)
        yield destination
        destination.close()
