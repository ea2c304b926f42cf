"""Reads any input as vectors. A table's encoding is learnt from all its rows, unless a model brings one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.encoding.cells import RawPart, TableReader
from dmtool.encoding.encoding import Encoding
from dmtool.encoding.terms import Terms, Vocabulary
from dmtool.engine import Array, Engine, Matrix, Scratch, SparseRows, StoredObject
from dmtool.errors import require
from dmtool.io import Columns, Input, Mapper, Schema, Selection, Split, by_batch
from dmtool.io.columns import Cells, is_gap
from dmtool.io.schema import CATEGORIES, DATES, IDS, NUMBERS, TEXTS, VECTORS
from dmtool.io.vectors import HINT, AnyMatrix, Part, Planner, Vectors
from dmtool.options import Options

SAMPLE_VALUES, LEAST_SAMPLE_ROWS = 1 << 17, 100  # For the medians.
FEW_GAP_WORDS = 3
MOST_DENSE_FEATURES, MOST_DENSE_VALUES = 1000, 1 << 26


@dataclass(frozen=True)
class Encoded:
    vectors: Vectors[AnyMatrix]
    encoding: Encoding | None  # None for input that is vectors already.


def read_encoded(
    engine: Engine, inputs: Input, options: Options, columns: Columns, known: Encoding | None = None,
    learns: bool = True, may_be_empty: bool = False, fills_arrays: bool = True,
) -> Encoded:  # fmt: skip
    """With no encoding that is `known` or to be learnt, a table must hold numbers alone.

    Without `fills_arrays`, so must an array: there a NaN is likelier a fault than a gap.
    """
    planner = _TablePlanner(engine.scratch, columns, known, learns, fills_arrays)
    found = planner.scan(engine, inputs, options, may_be_empty)
    if not planner.kinds:
        return Encoded(planner.vectors(found, found.parts, planner.dimensions), None)
    schema, parts, kinds = found.reading({}).schema, found.parts, planner.kinds
    if known is None:
        parts, kinds = _with_late_numbers(engine, found.splits, planner.first, parts, kinds)
    encoding = known or _learn(engine, parts, kinds)
    require(
        encoding.width, f"{schema.source}: no column gives any feature; --text-column names columns of text"
    )
    encoded, unseen = (
        [Part(part.numbers, part.texts, part.largest, part.weights) for part in parts],
        np.zeros(len(encoding.vocabularies)),
    )
    if encoding.vocabularies or len(encoding.flagged) or any(part.has_gaps is not None for part in parts):
        results = list(
            engine.map(
                partial(_encode, engine.scratch, engine.scratch.store_object(encoding)), parts, "Encoding"
            )
        )
        encoded, unseen = [part for part, _ in results], np.sum([counts for _, counts in results], axis=0)
    vectors = planner.vectors(found, encoded, encoding.width)
    assert vectors.selection and vectors.reading
    roles, notes = _described(
        schema,
        vectors.selection,
        encoding,
        None if known is None else unseen > max(len(vectors.matrix) / 2, 10),
    )
    if known and found.empty_rows:
        notes.append(
            f"Rows with no value in any cell are no records, and got no answer: {found.empty_rows:,}."
        )
    return Encoded(replace(vectors, reading=replace(vectors.reading, roles=roles), notes=notes), encoding)


def columns_like(options: Options, schema: Selection | None, encoding: Encoding | None) -> Columns:
    """The user's, for rows like a model's. Its first column of text is one by which a header can be known."""
    names, kinds = schema and schema.names, encoding.kinds if encoding else ""
    prose = names[kinds.index(TEXTS)] if names and TEXTS in kinds else ""
    return replace(Columns.of(options), text=None, prose=prose, known=schema)


class _TablePlanner(Planner):
    def __init__(
        self, scratch: Scratch, columns: Columns, known: Encoding | None, learns: bool, fills_arrays: bool
    ) -> None:
        super().__init__(scratch, columns, may_be_sparse=True)
        self.kinds, self._known, self._learns, self._fills_arrays = "", known, learns, fills_arrays

    def plan_table(
        self, schema: Schema, selection: Selection, texts: list[int], takes_all: bool
    ) -> Mapper[Any]:
        """The first file says what kind each column is."""
        count = len(selection.features)
        if self._known and self._known.width != len(self._known.kinds):
            require(
                count == len(self._known.kinds),
                f"{schema.source} has {count} features, but the model has {len(self._known.kinds)}",
            )
        if self._known and count == len(self._known.kinds):
            self.kinds = self._known.kinds
            # A comma in a bare line of text would pass for a separator.
            is_bare = (
                self.kinds == TEXTS and schema.format == "csv" and not (schema.names or self.columns.features)
            )
            require(
                not (is_bare and self.columns.prose),
                f"{schema.source} needs a header that names the column {self.columns.prose!r}",
            )
        elif self._learns and not self._known and (self._fills_arrays or schema.format != "npy"):
            self.kinds = self.kinds or _kinds(schema, selection, self.columns.text_columns(schema))
        if len(self.kinds) != count:
            return super().plan_table(schema, selection, texts, takes_all)
        reader = TableReader(self.scratch, selection, self.kinds, texts, takes_all)
        return by_batch(request := reader.request(schema), partial(reader, request))


def _kinds(schema: Schema, selection: Selection, texts: list[int]) -> str:
    """Text that nobody asked for is read as categories, unless it is all that there is."""
    types = [schema.types[column] for column in selection.features]
    if set(types) == {TEXTS} and not texts:
        return TEXTS * len(types)
    require(VECTORS not in types, f"{schema.source}: a column of vectors must be the only feature{HINT}")
    # An id is among the features only where it was asked for. In a text table it may yet turn out to be a number.
    numeric = (NUMBERS, IDS) if schema.format == "parquet" else (NUMBERS,)
    kinds = (NUMBERS if type in numeric else CATEGORIES for type in types)
    return "".join(
        TEXTS if column in texts else kind for column, kind in zip(selection.features, kinds, strict=True)
    )


def _with_late_numbers(
    engine: Engine, splits: Sequence[Split], selection: Any, parts: list[RawPart], kinds: str
) -> tuple[list[RawPart], str]:
    """A column whose first rows are all gaps was read as categories, but may turn out to hold numbers.

    Parquet has types, so there some shard must say so.
    """
    schemas = [schema for schema in dict.fromkeys(split.schema for split in splits) if schema.width]
    schema = schemas[0]

    def may_be_numbers(feature: int) -> bool:
        if schema.format != "parquet":
            return schema.format != "npy"
        return any(
            other.types[c] == NUMBERS for other in schemas for c in other.named(selection.names[feature])
        )

    others = [column for column, kind in enumerate(kinds) if kind != NUMBERS]
    late = [
        place
        for place, column in enumerate(others)
        if kinds[column] == CATEGORIES
        and may_be_numbers(column)
        and all(_as_numbers(schema, part.terms[place].load()) is not None for part in parts)
    ]
    if not late:
        return parts, kinds
    columns = [column for column, kind in enumerate(kinds) if kind == NUMBERS] + [
        others[place] for place in late
    ]
    move = partial(_moved_to_numbers, engine.scratch, schema, late, np.argsort(columns))
    return list(engine.map(move, parts)), "".join(
        NUMBERS if c in columns else kind for c, kind in enumerate(kinds)
    )


def _as_numbers(schema: Schema, terms: Terms) -> Array | None:
    """Each distinct term's. None if any is a word."""
    first_bytes = terms.spellings.data[terms.spellings.starts]
    if np.count_nonzero(first_bytes > ord("9")) > FEW_GAP_WORDS:  # Spares parsing a column of names.
        return None
    numbers = Cells.of(terms.spellings).numbers(schema.decimal, schema.has_thousands)
    words = terms.spellings[~np.isfinite(numbers) | (first_bytes > ord("9"))]
    return numbers if all(map(is_gap, words.tolist())) else None


def _moved_to_numbers(
    scratch: Scratch, schema: Schema, late: list[int], order: Array, part: RawPart
) -> RawPart:
    loaded = [part.terms[place].load() for place in late]
    columns = [np.asarray(_as_numbers(schema, terms))[terms.codes] for terms in loaded]
    numbers = np.column_stack([part.numbers.load(), *columns])[:, order]
    rest = [terms for place, terms in enumerate(part.terms) if place not in late]
    return replace(
        part, numbers=scratch.store(numbers)[0], has_gaps=np.isnan(numbers).any(axis=0), terms=rest
    )


def _learn(engine: Engine, parts: Sequence[RawPart], kinds: str) -> Encoding:
    rows, count, others = sum(map(len, parts)), kinds.count(NUMBERS), kinds.replace(NUMBERS, "")
    flagged = np.flatnonzero(
        np.any([np.zeros(count), *(p.has_gaps for p in parts if p.has_gaps is not None)], axis=0)
    )
    fills = _medians(Matrix.of((part.numbers for part in parts), count)) if count else np.empty(0)
    tasks = [([part.terms[place] for part in parts], kind == TEXTS) for place, kind in enumerate(others)]
    encoding = Encoding(kinds, fills, flagged, list(engine.map(partial(_vocabulary, rows), tasks)))
    is_small = encoding.width <= MOST_DENSE_FEATURES and encoding.width * rows <= MOST_DENSE_VALUES
    return replace(encoding, is_sparse=TEXTS in kinds or not (is_small or encoding.width <= 4 * len(kinds)))


def _medians(numbers: Matrix) -> Array:
    """Of evenly spaced rows. A column that has only gaps there is searched further."""
    step = len(numbers) // max(SAMPLE_VALUES // numbers.dimensions, LEAST_SAMPLE_ROWS) + 1
    ordered = np.sort(numbers.take(np.arange(0, len(numbers), step)), axis=0)  # NaN comes last.
    medians = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(numbers.dimensions)].astype(float)
    for _, rows in numbers.chunks(SAMPLE_VALUES // numbers.dimensions + 1) if np.isnan(medians).any() else ():
        medians = np.where(np.isnan(medians), np.fmax.reduce(rows), medians)
    return np.nan_to_num(medians)


def _vocabulary(rows: int, task: tuple[list[StoredObject[Terms]], bool]) -> Vocabulary:
    return Vocabulary.of([terms.load() for terms in task[0]], rows, task[1])


def _encode(scratch: Scratch, shared: StoredObject[Encoding], part: RawPart) -> tuple[Part, Array]:
    """And for each vocabulary, how many cells have a category that it lacks."""
    encoding, terms = shared.load(), [own.load() for own in part.terms]
    rows = encoding.apply(part.numbers.load(), terms)
    stored = rows.store(scratch) if isinstance(rows, SparseRows) else scratch.store(rows)[0]
    unseen = [
        np.isin(own.hashes, np.append(known.hashes, np.uint64(0)), invert=True)[own.codes].sum()
        if len(known) and known.idf is None
        else 0
        for known, own in zip(encoding.vocabularies, terms, strict=True)
    ]
    return Part(stored, part.texts, max(part.largest, 1), part.weights), np.array(unseen)


def _described(
    schema: Schema, selection: Selection, encoding: Encoding, is_unseen: Array | None
) -> tuple[dict[Any, str], list[str]]:
    """Each column's role, and notes: on how it was learnt, or with `is_unseen`, on those that no longer fit."""

    def listed(columns: Sequence[int]) -> str:
        names = [(schema.names and schema.names[column]) or f"column {column + 1}" for column in columns]
        return ", ".join(names[:8]) + ", ..." * (len(names) > 8)

    numbers = [
        column for column, kind in zip(selection.features, encoding.kinds, strict=True) if kind == NUMBERS
    ]
    others = [
        column for column, kind in zip(selection.features, encoding.kinds, strict=True) if kind != NUMBERS
    ]
    roles, distinct = selection.roles(), []
    for column, vocabulary in zip(others, encoding.vocabularies, strict=True):
        roles[column] = "unused" if not len(vocabulary) else "feature" if vocabulary.idf is None else "text"
        distinct += [column] * (not len(vocabulary))
    idle = [
        column
        for column in range(schema.width)
        if roles.get(column, "id") == "id" and column not in schema.blank
    ]
    ids = [column for column in idle if column == selection.id or schema.types[column] == IDS]
    notes = {
        "Left out as dates: {}.": [
            column for column in idle if schema.types[column] == DATES and column not in ids
        ],
        "Left out as ids: {}.": ids,
        "Left out, since their values seldom repeat: {}. --text-column uses a column's words.": distinct,
        "Gaps were filled with the median, and flagged: {}.": [numbers[place] for place in encoding.flagged],
    }
    if is_unseen is not None:
        notes = {
            "Most values are ones that training never saw, in: {}.": [
                others[place] for place in np.flatnonzero(is_unseen)
            ]
        }
    return roles, [note.format(listed(columns)) for note, columns in notes.items() if columns]
