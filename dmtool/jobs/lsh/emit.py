"""Writes what --emit asks for: pairs or clusters as a table, or the input's own records."""

import codecs
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from dmtool.engine import Engine
from dmtool.errors import InputError, require
from dmtool.io import Output, Records, RecordWriter, Schema, Table
from dmtool.io.compression import format_suffix
from dmtool.io.formats.pictures import PICTURE_FILES, PICTURE_TAR
from dmtool.io.formats.table import CSV, protection_note
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.course import CourseNumbers
from dmtool.jobs.lsh.records import write_records
from dmtool.jobs.lsh.search import Search
from dmtool.jobs.lsh.selection import RecordRange, RecordSelection
from dmtool.jobs.lsh.settings import MARK_FIELD, PAIR_OUTPUTS, RECORD_OUTPUTS, Emit
from dmtool.jobs.lsh.shards import write_shards
from dmtool.jobs.lsh.statistics import PairStatistics
from dmtool.jobs.lsh.truth import Truth
from dmtool.store import OutputFolder

if TYPE_CHECKING:  # A run without --trim does not wait for its kernels to load.
    from dmtool.jobs.lsh.trimming.run import TrimmedCorpus

# A similarity is written to this many places.
WRITTEN_DIGITS = 6


class Destination(Protocol):
    """An open output, which its owner completes and puts in place. A run calls only one of its two methods."""

    @property
    def name(self) -> str:
        """What the user called it."""

    @property
    def wants_json(self) -> bool:
        """Whether JSON Lines were asked for, whatever the name says."""

    def writer(self) -> RecordWriter:
        """Return the writer for a table of results."""

    def file_or_folder(self) -> Output | OutputFolder:
        """Return where the input's own records go."""


class FileDestination:
    """A single file as a `Destination`."""

    wants_json = False

    def __init__(self, output: Output) -> None:
        self.name = output.name
        self._output = output
        self._writer: RecordWriter | None = None

    def writer(self) -> RecordWriter:
        if self._writer is None:
            self._writer = RecordWriter(self._output)
        return self._writer

    def file_or_folder(self) -> Output:
        return self._output

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class FolderDestination:
    """A folder of shards as a `Destination`. It takes only the input's own records."""

    wants_json = False

    def __init__(self, folder: OutputFolder) -> None:
        self.name = folder.name
        self._folder = folder

    def writer(self) -> RecordWriter:
        raise InputError(
            f"{self.name} is a folder, which takes shards of the input; name a file for this table"
        )

    def file_or_folder(self) -> OutputFolder:
        return self._folder


@dataclass
class Emitter:
    """Hands over one search's result.

    Attributes:
        emit: Which result is wanted.
        destination: Where it goes. With None it is gathered in `tables`, and its similarities are not rounded.
        inputs: The paths that the input was given as, which a folder's shards are named after.
        encoding: The encoding of the input's text.
        truth: Any known pairs, to which the pairs that are found are added.
        tables: The result in pieces, if there is no destination.
        notes: What the user should know of how the input's own records were written.
    """

    emit: Emit
    destination: Destination | None
    inputs: Sequence[str] = ()
    encoding: str = "utf-8"
    truth: Truth | None = None
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require_fitting_name(self, schema: Schema) -> None:
        """Refuse an output for the input's own records whose name promises another format than the input's."""
        if self.destination is None or self.emit not in RECORD_OUTPUTS:
            return
        suffix = ".jsonl" if self.destination.wants_json else format_suffix(self.destination.name)
        if self._marks_in_a_table(schema):
            require(
                suffix not in (".npy", *schema.format.suffixes),
                "--emit marked gives a table for an array; name it .tsv or .csv",
            )
            return

        # People use .txt, .tsv and .csv for text of many kinds. So all three mislead only for an array or a tar, and
        # .csv also for tables of any other kind.
        format = schema.format
        misleading = {".parquet", ".jsonl", ".npy", ".npz", ".zip", ".wet", ".fvecs", ".ivecs", ".bvecs"}
        misleading |= set(PICTURE_TAR.suffixes)
        if format.is_array or format == PICTURE_TAR:
            misleading |= {".csv", ".tsv", ".txt"}
        elif format.is_table and not format.cells_are_text:
            misleading.add(".csv")
        # Only the name of a file can turn a JSON array into JSON Lines.
        fitting = format.suffixes[:1] if self.destination.wants_json else format.suffixes
        require(
            suffix in fitting or suffix not in misleading,
            f"--emit {self.emit} keeps the input's format, which is {format.name}, not {suffix[1:]}"
            + (
                "; name a folder, such as clean/, or a .txt for their paths"
                if format == PICTURE_FILES
                else ""
            ),
        )

    def write(self, search: Search, trimmed: "TrimmedCorpus | None" = None) -> None:
        """Write the result, and leave its statistics in the search. `trimmed` has what --trim cuts, if anything."""
        if self.emit == "links":
            search.narrow_to_links()
        if self.emit in PAIR_OUTPUTS:
            self._write_pairs(search)
            return
        search.statistics = PairStatistics.of(search.duplicates)
        if self.emit == "clusters":
            self._write_results(search.engine, search.clusters())
        elif self._marks_in_a_table(search.corpus.schema):
            self._write_results(search.engine, search.marks())
        else:
            self._write_corpus(search, trimmed)

    def _marks_in_a_table(self, schema: Schema) -> bool:
        """Return whether marks are wanted for records that have no room for one more field."""
        return self.emit == "marked" and schema.format.is_array

    def _write_pairs(self, search: Search) -> None:
        records = search.pairs(digits=None if self.destination is None else WRITTEN_DIGITS)
        if self.emit != "course" and self.truth is None:
            self._write_results(search.engine, records)
            return

        # Both the course's numbers and the known pairs need every id here, so the workers cannot do the writing.
        if self.truth is not None:
            self.truth.start(search.corpus.names.ids.load())
        course_numbers = CourseNumbers()
        # An empty table comes first, so that the output has its columns even if there is no pair.
        empty_table, _ = records.make(slice(0, 0))
        for table in itertools.chain([empty_table], records.tables(search.engine)):
            first_ids = table["id_a"].tolist()
            second_ids = table["id_b"].tolist()
            if self.truth is not None:
                self.truth.add(zip(first_ids, second_ids, strict=True))
            self._write_table(course_numbers.table(first_ids, second_ids) if self.emit == "course" else table)

    def _write_results(self, engine: Engine, records: Records) -> None:
        if self.destination is None:
            self.tables.extend(records.tables(engine))
        else:
            self.destination.writer().write_records(engine, records)

    def _write_table(self, table: Table) -> None:
        if self.destination is None:
            self.tables.append(table)
        else:
            self.destination.writer().write(table)

    def _write_corpus(self, search: Search, trimmed: "TrimmedCorpus | None") -> None:
        """Write the kept records, as they came or trimmed, or else all of them marked."""
        assert self.destination is not None, "the API refuses records with nowhere to go"
        output = self.destination.file_or_folder()
        selection = RecordSelection(
            replacements=trimmed.replacements if trimmed else search.replacements(),
            is_marked=self.emit == "marked",
            names=search.names,
            encoding=self.encoding,
            trims=trimmed.trims if trimmed else None,
        )
        blocks = search.corpus.blocks
        if selection.is_marked and _protects_marks(selection, blocks):
            remedy = "With --emit clusters, an output named .jsonl or .parquet leaves the ids as they are."
            self.notes.append(protection_note(f"the column {MARK_FIELD}", remedy))
        if isinstance(output, OutputFolder):
            write_shards(search.engine, output, selection, blocks, self.inputs)
            return

        # Empty files need not be like the others. If all are empty, the first gives the output its header.
        blocks = [block for block in blocks if len(block)] or blocks[:1]
        _require_one_layout(blocks, self.emit)
        if blocks[0].split.schema.format == PICTURE_FILES and self.emit == "unique":
            self.notes.append("Only the pictures' paths were written. A folder, such as clean/, gets copies.")
        write_records(search.engine, output, selection, [RecordRange.of(block) for block in blocks])


def _protects_marks(selection: RecordSelection, blocks: Sequence[CorpusBlock]) -> bool:
    """Return whether a mark in a text table is an id that must be kept from running as a formula."""
    tables = (block for block in blocks if block.split.schema.format.cells_are_text)
    return any(CSV.protects_cells({MARK_FIELD: selection.marks(RecordRange.of(block))}) for block in tables)


def _require_one_layout(blocks: list[CorpusBlock], emit: Emit) -> None:
    """Refuse records that cannot go into one file unchanged."""
    schemas = list(dict.fromkeys(block.split.schema for block in blocks))
    first = schemas[0]
    require(
        first.format.is_columnar or not any(schema.partitions for schema in schemas),
        f"--emit {emit} keeps records of text unchanged, and so one file would lose the columns in their folders' "
        "names; write a folder, such as clean/",
    )
    for other in schemas[1:]:
        require(
            _have_one_layout(first, other),
            f"--emit {emit} needs one format and one header, but {first.source} and {other.source} differ; "
            "write a folder, such as clean/",
        )


def _have_one_layout(first: Schema, second: Schema) -> bool:
    """Return whether two files have one format, and also one type if they are arrays, or else one header."""
    if first.format != second.format:
        return False
    if first.format.is_array:
        return first.details == second.details  # An array's details are the name of its dtype.
    return _bare_heading(first) == _bare_heading(second)


def _bare_heading(schema: Schema) -> bytes:
    return schema.heading.removeprefix(codecs.BOM_UTF8).strip().lower()
