"""A new format is one class, which a job lists."""

import pickle

import numpy as np
import pytest

from dmtool.errors import InputError
from dmtool.io import InputSpec, RecordWriter, Request, Schema, by_batch, scan, split_inputs, whole_file
from dmtool.io.formats.base import BinaryFormat, Sniffed
from dmtool.io.formats.catalog import VECTOR_FORMATS, output_format
from dmtool.io.formats.columnar import PARQUET
from dmtool.io.formats.jsonl import JSON_LINES
from dmtool.io.formats.lines import LineFormat
from dmtool.io.formats.npy import split_array
from dmtool.io.formats.table import CSV
from dmtool.io.formats.tsv import TSV
from dmtool.options import Options


class Tagged(LineFormat):
    name = "tagged"

    def sniff(self, sample, spec):
        if all(line.startswith("@") for line in sample.lines):
            return Sniffed(Schema(sample.name, self))
        return None


class BytePairs(BinaryFormat):
    name = "byte pairs"
    magic = b"PAIRS"

    def split_file(self, scratch, source, spec, may_join):
        rows = np.frombuffer(source.head.removeprefix(self.magic), np.uint8).reshape(-1, 2)
        return split_array(rows, source.name, scratch)


def splits_of(engine, path, formats):
    return split_inputs(engine, [str(path)], InputSpec(Options(), formats))


def test_the_first_format_that_takes_a_file_reads_it(inline, tmp_path):
    (tmp_path / "a").write_text("@one\n@two\n")
    (tmp_path / "b").write_text("x,y\n1,2\n")
    splits = splits_of(inline, tmp_path, [Tagged(), *VECTOR_FORMATS])
    assert [split.schema.format for split in splits] == [Tagged(), CSV]

    mapper = by_batch(Request(), lambda batch: batch.records.tolist())
    scanned = scan(inline, splits[:1], lambda split: mapper, skip_bad=False, phase="")
    assert scanned.parts == [["@one", "@two"]]
    assert scanned.reading({}).sentence("input") == "Read the input as tagged."


def test_a_binary_format_is_known_by_its_magic(inline, tmp_path):
    (tmp_path / "file").write_bytes(b"PAIRS\1\2\3\4")
    (split,) = splits_of(inline, tmp_path / "file", [BytePairs(), *VECTOR_FORMATS])
    (batch,) = split.batches(Request(numbers=[0, 1]))
    assert batch.numbers.tolist() == [[1, 2], [3, 4]]


def test_text_that_no_format_takes_is_refused(inline, tmp_path):
    (tmp_path / "file").write_text("plain\n")
    with pytest.raises(InputError, match="not in a format that this command reads"):
        splits_of(inline, tmp_path / "file", [Tagged()])


def test_a_format_equals_its_copy_in_a_worker_and_no_other():
    copies = pickle.loads(pickle.dumps(VECTOR_FORMATS))
    assert copies == VECTOR_FORMATS
    assert len({*copies, *VECTOR_FORMATS}) == len(VECTOR_FORMATS)


@pytest.mark.parametrize(
    ("name", "named_format", "as_json"),
    [
        ("out.CSV.gz", CSV, JSON_LINES),
        ("out.txt", TSV, JSON_LINES),
        ("out.parquet", PARQUET, PARQUET),
        ("out", None, JSON_LINES),
    ],
)
def test_an_output_has_the_format_of_its_name(tmp_path, name, named_format, as_json):
    assert output_format(name) == named_format
    with whole_file(tmp_path / name) as output:
        assert RecordWriter(output).format == (named_format or TSV)
        assert RecordWriter(output, as_json=True).format == as_json
