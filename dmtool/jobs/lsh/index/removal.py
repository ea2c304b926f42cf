"""Takes records out of an index by their ids.

A removed document keeps its number, since the key tables refer to that. Its id and its text become empty, so it
matches nothing.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, batched
from dmtool.errors import Doubt, InputError, require
from dmtool.io import Batch, Input, Reading, Schema, Split, Strings, scan, split_inputs
from dmtool.io.scan import Mapper, by_batch, name_of
from dmtool.io.sources import blaming_input
from dmtool.jobs.lsh.documents import RecordFields
from dmtool.jobs.lsh.formats import corpus_spec
from dmtool.jobs.lsh.index.folder import IndexFolder
from dmtool.jobs.lsh.index.texts import (
    IS_NAMED_BY_POSITION,
    TASK_FRAMES,
    SavedBatch,
    save_without,
    short_hashes,
)
from dmtool.jobs.lsh.settings import BY_SHARD, Settings
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.wording import counted, listed

MAX_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Removal:
    """The figures of a run with --remove.

    Attributes:
        ids: The distinct ids that were given.
        removed: The documents that were taken out.
        not_found: The ids that the index does not have.
        skipped: The bad records among those that were given.
    """

    ids: int
    removed: int
    not_found: int
    skipped: int


@dataclass(frozen=True)
class TakeDown:
    """The records to remove.

    Attributes:
        texts_by_id: Each one's text, which is empty if it came without one.
        skipped: The number of bad records.
        reading: How they were read.
    """

    texts_by_id: dict[str, str]
    skipped: int
    reading: Reading


class _Namesake(NamedTuple):
    """A saved document whose name is one of the ids. `document` is its number in its batch."""

    document: int
    name: str
    is_named_by_position: bool
    has_given_text: bool


class _Findings(NamedTuple):
    """The namesakes in some frames, and whether all the names in those frames could be positions."""

    namesakes: list[_Namesake]
    may_all_be_positions: bool


def read_take_down(engine: Engine, inputs: Input, options: Options, settings: Settings) -> TakeDown:
    """Read the records to remove. Each must have an id, and need not have a text."""
    require(settings.id_field != BY_SHARD, f"--remove goes by the records' own ids, and not by {BY_SHARD}")
    first_field = (settings.id_field or "id").split(",")[0].strip()
    spec = corpus_spec(options, first_field, names_a_field=bool(settings.id_field))

    def plan(split: Split) -> Mapper[list[tuple[str, str]]]:
        fields = _fields_of(split.schema, settings)
        return by_batch(fields.request, partial(_ids_and_texts, fields))

    scanned = scan(engine, split_inputs(engine, inputs, spec), plan, options.skip_bad, "Reading")
    texts_by_id = {name: text for part in scanned.parts for name, text in part}
    require(texts_by_id, f"{name_of(inputs)}: no records")
    roles = _fields_of(scanned.reading(roles={}).schema, settings).roles
    return TakeDown(texts_by_id, scanned.skipped, scanned.reading(roles))


def remove_records(
    engine: Engine, index: IndexFolder, take_down: TakeDown, batch_name: str | None
) -> Outcome:
    """Write the batches that have these records anew without them. That takes effect when the index is committed.

    Args:
        engine: Runs the tasks.
        index: The index, which is open to be changed.
        take_down: The records.
        batch_name: The only batch to take them from, if one is named.
    """
    index.lock()
    batches = index.manifest.batches
    if batch_name is not None:
        named = index.manifest.batch_named(batch_name)
        names = listed([batch.name for batch in reversed(batches)], MAX_NAMES_SHOWN)
        require(named, f"--batch {batch_name}: {index.name} has no such batch, but has {names}")
        batches = [batch for batch in batches if batch is named]

    found = _find_by_own_ids(engine, index, batches, take_down.texts_by_id)
    _refuse_ids_of_several_batches(found)
    for batch, namesakes in found:
        documents = np.array([namesake.document for namesake in namesakes])
        file = f"texts-{index.new_file_number()}"
        size = save_without(engine, index.path, batch, documents, os.path.join(index.path, file))
        id_hashes = short_hashes(Strings.of(namesake.name for namesake in namesakes)).tolist()
        rewritten = replace(batch, file=file, size=size, removed=[*batch.removed, *id_hashes])
        index.manifest = index.manifest.with_rewritten(rewritten)

    removed_ids = [namesake.name for _, namesakes in found for namesake in namesakes]
    return _outcome(index.name, take_down, removed_ids)


def _fields_of(schema: Schema, settings: Settings) -> RecordFields:
    """Return the fields of the records' ids, and of their texts if they have any."""
    id_field = settings.id_field or "id"
    if schema.format.is_table and not settings.text_field and not schema.named("text"):
        return replace(RecordFields.find(schema, replace(settings, text_field=id_field)), texts=[])
    return RecordFields.find(schema, settings)


def _ids_and_texts(fields: RecordFields, batch: Batch) -> list[tuple[str, str]]:
    documents = fields.documents_in(batch)
    has_id = documents.ids.lengths > 0
    batch.reject(~has_id, "the record has no id, and --remove never goes by position")
    batch.drop_bad()
    return list(zip(documents.ids[has_id].tolist(), documents.texts[has_id].tolist(), strict=True))


def _find_by_own_ids(
    engine: Engine, index: IndexFolder, batches: Sequence[SavedBatch], texts_by_id: dict[str, str]
) -> list[tuple[SavedBatch, list[_Namesake]]]:
    """Read all the batches' names, and return each batch that has any of the ids, with its documents that have them."""
    tasks = [(batch, frames) for batch in batches for frames in batched(range(batch.frames), TASK_FRAMES)]
    id_hashes = Strings.of(texts_by_id).hashes()
    search = partial(_search_frames, index.path, texts_by_id, id_hashes)
    findings: dict[str, list[_Findings]] = {batch.name: [] for batch in batches}
    for finding, (batch, _) in zip(engine.map(search, tasks, "Looking up"), tasks, strict=True):
        findings[batch.name].append(finding)

    found = []
    positions = []
    for batch in batches:
        namesakes = [namesake for finding in findings[batch.name] for namesake in finding.namesakes]
        # Version 1 did not mark the names that are positions. If all could be, only a text can confirm a record.
        may_all_be_positions = all(finding.may_all_be_positions for finding in findings[batch.name])
        if not batch.marks_positions and may_all_be_positions:
            namesakes = _confirmed_by_texts(index.name, namesakes, texts_by_id)
        positions += [namesake.name for namesake in namesakes if namesake.is_named_by_position]
        with_own_ids = [namesake for namesake in namesakes if not namesake.is_named_by_position]
        if with_own_ids:
            found.append((batch, with_own_ids))

    if positions and not found:
        raise InputError(
            f"in {index.name}, {positions[0]} is only the position of a record that had no id; "
            "to take that out, run its batch again without it, under its --batch"
        )
    return found


def _search_frames(
    folder: str, texts_by_id: dict[str, str], id_hashes: Array, task: tuple[SavedBatch, Sequence[int]]
) -> _Findings:
    batch, frames = task
    with blaming_input(os.path.join(folder, batch.file)):
        documents = batch.documents_in(folder, frames)
        saved = batch.unpack(folder, documents)

    namesakes = []
    suspects = np.flatnonzero(np.isin(saved.ids.hashes(), id_hashes))
    for row, name, text in zip(
        suspects, saved.ids[suspects].tolist(), saved.texts[suspects].tolist(), strict=True
    ):
        if name in texts_by_id:
            is_position = bool(saved.marks[row] & IS_NAMED_BY_POSITION)
            namesakes.append(_Namesake(int(documents[row]), name, is_position, text == texts_by_id[name]))

    positions = range(batch.first_position, batch.first_position + batch.records)
    may_all_be_positions = not batch.marks_positions and all(
        name.isdecimal() and int(name) in positions for name in filter(None, saved.ids.tolist())
    )
    return _Findings(namesakes, may_all_be_positions)


def _confirmed_by_texts(
    index_name: str, namesakes: list[_Namesake], texts_by_id: dict[str, str]
) -> list[_Namesake]:
    """Return the namesakes that have the given texts, in a batch whose names may be ids as well as positions."""
    for namesake in namesakes:
        require(
            texts_by_id[namesake.name],
            f"an earlier release made {index_name}, and did not record whether {namesake.name} is an id or a "
            "position; give the record's text too",
        )
    return [namesake for namesake in namesakes if namesake.has_given_text]


def _refuse_ids_of_several_batches(found: list[tuple[SavedBatch, list[_Namesake]]]) -> None:
    """Refuse an id that several batches have, since ids may restart, and then name different records."""
    batch_of_id: dict[str, str] = {}
    for batch, namesakes in found:
        for namesake in namesakes:
            first_batch = batch_of_id.setdefault(namesake.name, batch.name)
            require(
                first_batch == batch.name,
                f"the id {namesake.name!r} is in the batches {first_batch} and {batch.name}; name one with --batch",
            )


def _outcome(index_name: str, take_down: TakeDown, removed_ids: list[str]) -> Outcome:
    found = set(removed_ids)
    missing = [name for name in take_down.texts_by_id if name not in found]
    notes: list[str] = []
    if missing:
        notes.append(
            Doubt(
                f"The index lacks {counted(len(missing), 'id')}: {listed(missing, MAX_NAMES_SHOWN)}. "
                "A record that was dropped as a duplicate was never saved."
            )
        )
    return Outcome.of(
        f"Removed {counted(len(removed_ids), 'record')} from {index_name}.",
        Removal(len(take_down.texts_by_id), len(removed_ids), len(missing), take_down.skipped),
        notes=notes,
        read_as={"input": take_down.reading},
    )
