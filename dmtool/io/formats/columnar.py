"""The formats that Arrow reads and writes: Parquet, and Arrow's own files and streams.

Arrow is slow to import, so the work is in `parquet`, `arrow` and `io.parquet_output`, which load only when needed.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dmtool.engine import Engine, Scratch
from dmtool.io.formats.base import BinaryFormat, InputSpec
from dmtool.io.formats.writing import OutputFormat, TableWriter
from dmtool.io.formatting import Table
from dmtool.io.output import Output
from dmtool.io.sources import PARQUET_MAGIC, Source
from dmtool.io.splits import SmallFile, Split


class ColumnarFormat(BinaryFormat):
    """Typed columns, as Arrow has them.

    Whatever Arrow reads, a data frame included, has `PARQUET` for the format of its schema, so that all of it can be
    read together. `Shard.stored_as` says how each file was stored.

    Attributes:
        holds_one_dictionary: All the rows of a column share one dictionary.
        loses_nanoseconds: As in `ParquetStorage`. Each Parquet file that is read gets its own instance of the format.
    """

    name = "parquet"
    title = "a table of Parquet or Arrow"
    is_table = True
    is_columnar = True
    allows_nested_fields = True
    holds_one_dictionary = False
    loses_nanoseconds = False

    def write_tables(
        self, engine: Engine, output: Output, schema: Any, make: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> None:
        """Write one whole file with this Arrow schema, from the Arrow table that `make` gives for each task."""
        raise NotImplementedError


@dataclass(frozen=True)
class ParquetStorage:
    """How a Parquet file stores its columns.

    Spark, Hive and Impala store a timestamp as an INT96, which is a day and its nanoseconds. Arrow's own timestamps
    have 64 bits, and so can hold either nanoseconds or a year such as 9999.

    Attributes:
        codec: Arrow's name for the compression of its pages.
        column_codecs: The path and the codec of each column that has another.
        writes_int96: Whether timestamps are written as INT96.
        int96_unit: The unit in which an INT96 is read.
        loses_nanoseconds: Whether it has times finer than that unit.
    """

    codec: str = "snappy"
    column_codecs: tuple[tuple[str, str], ...] = ()
    writes_int96: bool = False
    int96_unit: str = "us"
    loses_nanoseconds: bool = False


class Parquet(ColumnarFormat, OutputFormat):
    """Apache Parquet.

    Attributes:
        storage: How `write_tables` stores the columns.
    """

    suffixes = (".parquet",)
    holds_one_table = True
    magic = PARQUET_MAGIC
    option = "parquet"

    def __init__(self, storage: ParquetStorage) -> None:
        self.storage = storage
        self.loses_nanoseconds = storage.loses_nanoseconds

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split | SmallFile]:
        from dmtool.io.formats.parquet import split_parquet

        return split_parquet(scratch, source, may_join)

    def write_tables(
        self, engine: Engine, output: Output, schema: Any, make: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> None:
        from dmtool.io.formats.parquet_storage import writable_schema, writer_options
        from dmtool.io.parquet_output import write_parquet

        schema = writable_schema(schema, output.name)
        write_parquet(engine, output, schema, make, tasks, **writer_options(self.storage, schema))

    def open_writer(self, output: Output, first_table: Table) -> TableWriter:
        from dmtool.io.parquet_output import ParquetWriter, arrow_table

        return ParquetWriter(output, arrow_table(first_table).schema)

    def write_empty(self, output: Output) -> None:
        self.open_writer(output, {}).close()


class ArrowFile(ColumnarFormat):
    """Arrow's own file, which is also known as Feather.

    Attributes:
        is_stream: Whether the record batches come with no index after them.
    """

    suffixes: tuple[str, ...] = (".arrow", ".feather")
    magic = b"ARROW1"
    is_stream = False
    holds_one_dictionary = True

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split]:
        from dmtool.io.formats.arrow import split_arrow_file

        return split_arrow_file(scratch, source, self)

    def write_tables(
        self, engine: Engine, output: Output, schema: Any, make: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> None:
        from dmtool.io.parquet_output import write_arrow

        write_arrow(output, schema, map(make, tasks), is_stream=self.is_stream)


class ArrowStream(ArrowFile):
    """Arrow's stream, which Hugging Face's `save_to_disk` writes."""

    suffixes = (".arrow", ".arrows")
    magic = b"\xff\xff\xff\xff"
    is_stream = True
    holds_one_dictionary = False


PARQUET = Parquet(ParquetStorage())
ARROW_FILE = ArrowFile()
ARROW_STREAM = ArrowStream()
COLUMNAR_FORMATS = (PARQUET, ARROW_FILE, ARROW_STREAM)
