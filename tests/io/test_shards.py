"""Many files give what one does, and a fault in one of them is still named by its own file and line."""

import csv
import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.features.read import Examples, read_dense_numbers
from dmtool.io.batch import Request
from dmtool.io.formats.base import InputSpec
from dmtool.io.formats.table import CSV
from dmtool.io.scan import by_batch, scan, split_inputs
from dmtool.options import Options

ROWS = np.random.default_rng(0).normal(size=(300, 2)).round(3)


def as_csv(rows, separator=",", names="xy"):
    return "".join(f"{a}{separator}{b}\n" for a, b in [names, *rows.tolist()]).encode()


def as_npy(rows):
    file = io.BytesIO()
    np.save(file, rows)
    return file.getvalue()


def as_parquet(rows, **more_columns):
    file = io.BytesIO()
    pq.write_table(pa.table({**more_columns, "x": rows[:, 0], "y": rows[:, 1]}), file)
    return file.getvalue()


@pytest.fixture
def read(inline, tmp_path):
    def read(contents, **options):
        for number, content in enumerate(contents):
            (tmp_path / f"part-{number:03}").write_bytes(content)
        return read_dense_numbers(inline, Examples([str(tmp_path)], Options(**options)))

    return read


@pytest.mark.parametrize("save", [as_csv, as_npy, as_parquet, lambda rows: gzip.compress(as_csv(rows))])
def test_small_shards_share_a_task(read, save):
    matrix = read(map(save, np.array_split(ROWS, 100))).matrix
    assert np.array_equal(matrix.load(), ROWS) and len(matrix.parts) == 1


def test_shards_that_differ_are_each_read_their_own_way(read):
    a, b, c, d, e = np.array_split(ROWS, 5)
    contents = (
        as_csv(a),
        b"",
        as_csv(b[:, ::-1], ";", "yx"),
        as_csv(c[:0]),
        as_csv(c).rstrip(),
        as_npy(d),
        as_csv(e),
    )
    assert np.array_equal(read(contents).matrix.load(), ROWS)


def test_a_header_of_numbers_in_a_later_shard_is_no_record(read):
    first, second = np.array_split(ROWS, 2)
    assert np.array_equal(read([as_csv(first)[4:], as_csv(second, names="01")]).matrix.load(), ROWS)


@pytest.mark.parametrize(("save", "place"), [(as_csv, "line 4"), (as_npy, "row 3"), (as_parquet, "row 3")])
def test_a_bad_record_is_named_in_its_own_shard(read, save, place):
    rows = np.where(np.arange(300)[:, None] == 3 * 41 + 2, np.nan, ROWS)
    with pytest.raises(InputError, match=f"part-041, {place}: "):
        read(map(save, np.array_split(rows, 100)))
    assert read(map(save, np.array_split(rows, 100)), skip_bad=True).dropped.tolist() == [125]


def test_totals_and_open_quotes_end_with_their_shard(read):
    shards = [b"id,x\na,1\nb,2\n", b"id,x\nc,3\nd,4\nTotal,7\n", b'id,x\n"e,5\n', b'id,x\nf",6\n']
    with pytest.raises(InputError, match="part-001, line 4: 'Total'"):
        read(shards)
    assert read(shards, skip_bad=True).matrix.load()[:, 0].tolist() == [1, 2, 3, 4, 6]


def cells_of(batch):
    return list(zip(batch.positions.tolist(), batch.texts(0).tolist(), batch.texts(1).tolist(), strict=True))


cells = st.lists(st.sampled_from(["a", "word " * 9 + "x", "\n", "\r\n", '"', ","]), max_size=14).map("".join)


@given(st.lists(cells, max_size=25), st.sampled_from([bytes, gzip.compress]))
def test_quoted_line_breaks_survive_any_cut(inline, small_splits, tmp_path, texts, pack):
    rows = [[f"d{number}", text] for number, text in enumerate(texts)]
    file = io.StringIO()
    csv.writer(file).writerows([["id", "text"], *rows])
    (tmp_path / "table").write_bytes(pack(file.getvalue().encode()))
    splits = split_inputs(inline, [str(tmp_path / "table")], InputSpec(Options(), [CSV], text_column="text"))
    scanned = scan(
        inline, splits, lambda _: by_batch(Request(columns=[0, 1]), cells_of), skip_bad=False, phase=""
    )
    assert [list(row[1:]) for part in scanned.parts for row in part] == rows
    lines = [
        int(scanned.describe_position(place, row[0]).split()[-1])
        for place, part in enumerate(scanned.parts)
        for row in part
    ]
    assert lines == (2 + np.cumsum([0, *(1 + text.count("\n") for text in texts)])[:-1]).tolist()


def test_a_quote_left_open_swallows_nothing_of_the_next_shard(read):
    shards = [b'id,x\n5" disk,1\n"cut off,2\n', b'id,x\nc,3\n3",4\n']
    with pytest.raises(InputError, match="part-000, line 3: a quote is never closed"):
        read(shards)
    assert read(shards, skip_bad=True).matrix.load()[:, 0].tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (b"x;y\n" + b"1;2\n" * 3000, b"x;y\n1;2\n1,5;2,5\n"),
        (b"1.0,2.0\n" * 3000, b"x,y\n1,2\n1.5,2.5\n"),
        (b'{"x": 1, "y": 2}\n' * 3000, b'{"x": 1, "Y": 2}\n{"x": 1.5, "Y": 2.5}\n'),
    ],
    ids=["decimal comma", "header", "key"],
)
def test_a_later_shard_borrows_no_schema_that_its_own_records_contradict(read, first, later):
    assert read([first, later]).matrix.load()[-3:].tolist() == [[1, 2], [1, 2], [1.5, 2.5]]


def test_small_dictionaries_of_parquet_shards_are_joined(read):
    shards = []
    for number, rows in enumerate(np.array_split(ROWS, 3)):
        ids = pa.array([f"{number}-{row}" for row in range(100)], pa.dictionary(pa.int8(), pa.string()))
        shards.append(as_parquet(rows, id=ids))
    assert np.array_equal(read(shards).matrix.load(), ROWS)
