"""Reads bytes as batches of typed columns, and writes results to files.

Reading goes in these steps:

1. `folders` and `sources` turn the user's paths into open, unpacked files.
2. `sniff` asks the job's `formats` which of them a file has, and gets its `Schema`.
3. `opening` cuts the files into `splits`, which are one task's share each.
4. `scan` maps the job's function over each split's `Batch`, and accounts for the bad records.

For writing, a job gives its result as `records`, which one of the `formats` encodes into an `output`.

These words recur:

- The *client* is the process that runs the job, and hands tasks to the workers.
- A record's *position* is where it lies in its split: a byte of text, or else a row. A *place* is an index from 0.
- A *shard* is one of the files of a data set. A `Shard` is as much of such a file as lies in one split.
- A *piece* is one task's share of an output. Its *figures* are any statistics that the task sends to the client too.
- In an input, a *gap* is a missing value. In an output, it is an empty record that stands for a skipped one.
"""

from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.formats.base import Format, InputSpec
from dmtool.io.formatting import Table
from dmtool.io.output import Output, whole_file
from dmtool.io.reading import Reading
from dmtool.io.records import TASK_ROWS, Records, RecordWriter
from dmtool.io.scan import IN_MEMORY, Input, Mapper, by_batch, scan, split_inputs
from dmtool.io.schema import Schema
from dmtool.io.splits import Shard, Split
from dmtool.io.strings import Numbering, StoredStrings, Strings, StringTable

__all__ = [
    "IN_MEMORY",
    "TASK_ROWS",
    "Batch",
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
