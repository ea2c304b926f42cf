"""Bytes to batches of typed columns, and results to files: sources → splits → `scan`; records → output."""

from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.formats.base import Format, InputSpec
from dmtool.io.formatting import Table
from dmtool.io.output import Output, whole_file
from dmtool.io.reading import Reading
from dmtool.io.records import TASK_ROWS, Records, RecordWriter
from dmtool.io.scan import IN_MEMORY, Input, Mapper, by_batch, scan, split_inputs
from dmtool.io.schema import Schema
from dmtool.io.selection import Columns, Selection  # SHIM
from dmtool.io.sniff import Expected  # SHIM
from dmtool.io.splits import Shard, Split
from dmtool.io.strings import Numbering, StoredStrings, Strings, StringTable

__all__ = [
    "IN_MEMORY",
    "TASK_ROWS",
    "Batch",
    "Columns",
    "Expected",
    "Format",
    "Input",
    "InputSpec",
    "Mapper",
    "Numbering",
    "Output",
    "Reading",
    "RecordWriter",
    "Records",
    "Request",
    "Schema",
    "Selection",
    "Shard",
    "Split",
    "StoredStrings",
    "StringTable",
    "Strings",
    "Table",
    "Tally",
    "by_batch",
    "scan",
    "split_inputs",
    "whole_file",
]
