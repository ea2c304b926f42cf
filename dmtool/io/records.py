"""A job's results as records, which workers format and compress. The client only puts the pieces in place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.io.compression import format_suffix
from dmtool.io.formatting import Table, formatted, header_of
from dmtool.io.output import Output
from dmtool.io.strings import Strings

FORMATS = {
    ".tsv": "tsv",
    ".txt": "tsv",
    ".csv": "csv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
TASK_ROWS = 1 << 15, 1 << 17  # The least and the most that one task formats.


@dataclass(frozen=True)
class Records:
    """`make(task)` gives a table, and any figures about it for `observe`, which runs in the client."""

    make: Callable[[slice], tuple[Table, Any]]
    tasks: Sequence[slice]
    phase: str = "Writing"
    observe: Callable[[Any], object] = bool
    dropped: Array | None = (
        None  # Where there is a record for each row: the skipped rows, which get empty ones.
    )

    def tables(self, engine: Engine) -> Iterator[Table]:
        for table, figures in engine.map(partial(_compact, self.make), self.tasks, self.phase):
            self.observe(figures)
            yield table

    def tables_and_gaps(self, engine: Engine) -> Iterator[tuple[Table, Array]]:
        """Each with the places among its rows before which one was skipped. There is one at least."""
        for table, gaps, figures in map(self.with_gaps(engine), self.tasks or [slice(0, 0)]):
            self.observe(figures)
            yield _packed(table), gaps

    def with_gaps(self, engine: Engine) -> Callable[[slice], tuple[Table, Array, Any]]:
        dropped = np.empty(0, int) if self.dropped is None else self.dropped
        (gaps,) = engine.scratch.store(dropped - np.arange(len(dropped)))
        return partial(_with_gaps, self.make, gaps, self.tasks[-1].stop if self.tasks else 0)


class RecordWriter:
    """Writes tables of one kind, in the format that the output's name says."""

    def __init__(self, output: Output, as_json: bool = False) -> None:
        suffix = format_suffix(output.name)
        refuse_unwritable_format(output.name)
        self.output, self.format = (
            output,
            "jsonl" if as_json and suffix != ".parquet" else FORMATS.get(suffix, "tsv"),
        )
        self._parquet: Any = None
        self._has_started = False

    def write(self, table: Table, gaps: Sequence[int] | Array = ()) -> None:
        """An empty record goes before each row of `gaps`."""
        self._start(table)
        self._parquet.write(table, gaps) if self._parquet else self.output.write(
            formatted(table, self.format, gaps)
        )

    def write_records(self, engine: Engine, records: Records) -> None:
        self._start(records.make(slice(0, 0))[0] if self.format in ("csv", "parquet") else {})
        make = records.with_gaps(engine)
        if self._parquet:
            self._parquet.write_pieces(
                engine, partial(_arrow_piece, make), records.tasks, records.phase, records.observe
            )
        else:
            self.output.write_pieces(
                engine, partial(_text_piece, make, self.format), records.tasks, records.phase, records.observe
            )

    def close(self) -> None:
        if self.format == "parquet":
            self._start({})
            self._parquet.close()

    def _start(self, table: Table) -> None:
        if self.format == "parquet" and not self._has_started:
            from dmtool.io.parquet_output import ParquetWriter, arrow_table

            self._parquet = ParquetWriter(self.output, arrow_table(table).schema)
        elif self.format == "csv" and not self._has_started:
            self.output.write(header_of(table))
        self._has_started = True


def refuse_unwritable_format(name: str) -> None:
    suffix = format_suffix(name)
    require(
        suffix not in (".npy", ".npz", ".xlsx"),
        f"{name}: these records cannot be {suffix}; name this output .tsv, .csv, .jsonl or .parquet",
    )


def table_of(rows: Sequence[Any], *fields: str) -> Table:
    """These fields of each object, floats to six significant digits."""
    columns = {field: [getattr(row, field) for row in rows] for field in fields}
    return {
        field: [float(f"{v:.6g}") if isinstance(v, float) else v for v in c] for field, c in columns.items()
    }


def _with_gaps(
    make: Callable[[slice], tuple[Table, Any]], gaps: Stored, last: int, rows: slice
) -> tuple[Table, Array, Any]:
    """Also gives the places among these rows before which a row was skipped."""
    (table, figures), places = make(rows), gaps.load()
    return (
        table,
        places[slice(*places.searchsorted([rows.start, rows.stop + (rows.stop == last)]))] - rows.start,
        figures,
    )


def _text_piece(
    make: Callable[[slice], tuple[Table, Array, Any]], format: str, rows: slice
) -> tuple[Array, Any]:
    table, gaps, figures = make(rows)
    return formatted(table, format, gaps), figures


def _arrow_piece(make: Callable[[slice], tuple[Table, Array, Any]], rows: slice) -> tuple[Any, Any]:
    from dmtool.io.parquet_output import arrow_table

    table, gaps, figures = make(rows)
    return arrow_table(table, gaps), figures


def _compact(make: Callable[[slice], tuple[Table, Any]], task: slice) -> tuple[Table, Any]:
    table, figures = make(task)
    return _packed(table), figures


def _packed(table: Table) -> Table:
    """Strings may be a few spans of a large buffer, which must not travel."""
    return {
        name: column.packed() if isinstance(column, Strings) else column for name, column in table.items()
    }
