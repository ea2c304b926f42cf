"""A text table, JSON Lines, Parquet and a data frame with the same cells get the same types and the same numbers."""

import csv
import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

from dmtool.errors import InputError
from dmtool.io import InputSpec, Request, by_batch, scan, split_inputs
from dmtool.io.formats.arrow import ArrowSplit, split_table
from dmtool.io.formats.catalog import TABLE_FORMATS
from dmtool.io.schema import CATEGORIES, DATES, IDS, NUMBERS, TEXTS, VECTORS
from dmtool.options import Options

ROWS = range(60)
COLUMNS = {
    "day": (DATES, [f"2024-01-{row % 28 + 1:02}" for row in ROWS]),
    "charges": (NUMBERS, [" " if row % 20 == 3 else f"{row}.25" for row in ROWS]),
    "late": (NUMBERS, [None if row < 50 else str(row) for row in ROWS]),
    "CustomerID": (IDS, [f"c-{row}" for row in ROWS]),
    "AgentID": (CATEGORIES, [f"a-{row}" if row % 2 else None for row in ROWS]),
    "plan": (CATEGORIES, [("basic", "pro plus")[row % 2] for row in ROWS]),
    "children": (CATEGORIES, [("1", "2", "3", "4+")[row % 4] for row in ROWS]),
    "remark": (TEXTS, [f"called {row} times" for row in ROWS]),
    "point": (VECTORS, [f"[{row}, 0.5]" for row in ROWS]),
}


def as_csv(columns, path):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return [str(path)]


def as_jsonl(columns, path):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in pa.table(columns).to_pylist()))
    return [str(path)]


def as_parquet(columns, path):
    pq.write_table(pa.table(columns), path)
    return [str(path)]


def as_feather(columns, path):
    feather.write_feather(pa.table(columns), path)
    return [str(path)]


def as_frame(columns, path):
    return partial(split_table, pa.table(columns), "frame")


ARROW_WAYS = [as_parquet, as_feather, as_frame]
ALL_WAYS = [as_csv, as_jsonl, *ARROW_WAYS]


def splits_of(engine, inputs, **options):
    return list(split_inputs(engine, inputs, InputSpec(Options(**options), TABLE_FORMATS)))


def good_numbers(batch):
    batch.drop_bad()
    return batch.numbers[:, 0]


def first_column(engine, inputs, allows_gaps=True, skip_bad=False, **options):
    mapper = by_batch(Request(numbers=[0], allows_gaps=allows_gaps), good_numbers)
    parts = scan(engine, splits_of(engine, inputs, **options), lambda split: mapper, skip_bad, "").parts
    return np.concatenate(parts)


def with_names(cells):
    return {"x": cells, "name": ["a"] * len(cells)}


@pytest.mark.parametrize("save", ALL_WAYS)
def test_strings_are_typed_by_their_cells(inline, tmp_path, save):
    columns = {name: cells for name, (_, cells) in COLUMNS.items()}
    (split,) = splits_of(inline, save(columns, tmp_path / "table"))
    assert split.schema.types == "".join(letter for letter, _ in COLUMNS.values())


@pytest.mark.parametrize("save", ALL_WAYS)
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", " 2 ", "", None, "NA", "-3e2"], [1.5, 2, np.nan, np.nan, np.nan, -300]),
        (["1,5", "2,25", "1.000,5", "7"], [1.5, 2.25, 1000.5, 7]),
        (["1,271.50", "12,000", "7.5"], [1271.5, 12000, 7.5]),
    ],
    ids=["gaps", "decimal commas", "thousands"],
)
def test_strings_give_the_numbers_that_cells_do(inline, tmp_path, save, cells, numbers):
    np.testing.assert_array_equal(first_column(inline, save(with_names(cells), tmp_path / "table")), numbers)


@pytest.mark.parametrize("save", [as_csv, *ARROW_WAYS])
def test_a_stray_word_or_an_unwanted_gap_is_a_bad_record(inline, tmp_path, save):
    inputs = save(with_names(["1", "2", "", "oops", "5", "6"]), tmp_path / "table")
    with pytest.raises(InputError, match="column 'x' holds 'oops', which is not a number"):
        first_column(inline, inputs)
    with pytest.raises(InputError, match="column 'x' is empty"):
        first_column(inline, inputs, allows_gaps=False)
    assert first_column(inline, inputs, allows_gaps=False, skip_bad=True).tolist() == [1, 2, 5, 6]


@pytest.mark.parametrize("save", [as_csv, *ARROW_WAYS])
def test_an_unclear_comma_needs_the_option(inline, tmp_path, save):
    inputs = save(with_names(["1,234", "5,678", "9"]), tmp_path / "table")
    with pytest.raises(InputError, match="`decimal`"):
        first_column(inline, inputs)
    assert first_column(inline, inputs, decimal=".").tolist() == [1234, 5678, 9]


def test_a_dictionary_stays_categories(inline):
    columns = {"zip": pa.array(["10115", "80331", "10115"]).dictionary_encode()}
    (split,) = splits_of(inline, as_frame(columns, None))
    assert (split.schema.types, split.schema.declared_categories) == (CATEGORIES, {0})
    assert not split.schema.has_sampled_type(0)


@pytest.mark.parametrize("save", [as_feather, as_frame])
def test_a_dictionary_of_string_views_is_read(inline, tmp_path, save):
    """Polars stores a Categorical in this way."""
    indices = pa.array([1, None, 0, 1], pa.uint32())
    zips = pa.DictionaryArray.from_arrays(indices, pa.array(["10115", "80331"], pa.string_view()))
    (split,) = splits_of(inline, save({"zip": zips}, tmp_path / "table"))
    assert split.schema.declared_categories == {0}
    (batch,) = split.batches(Request(columns=[0]))
    assert batch.texts(0).tolist() == ["80331", "", "10115", "80331"]


@pytest.fixture
def samples_taken(monkeypatch):
    """Lists each split whose cells are sampled."""
    splits = []
    sampled_schema = ArrowSplit.sampled_schema

    def noted(split, options):
        splits.append(split)
        return sampled_schema(split, options)

    monkeypatch.setattr(ArrowSplit, "sampled_schema", noted)
    return splits


def test_all_shards_take_the_types_of_the_first_rows(inline, tmp_path, monkeypatch, samples_taken):
    monkeypatch.setattr("dmtool.io.formats.parquet.SMALL_BYTES", 0)
    for number, cells in enumerate([[], ["1", "2"], ["", "NA"], ["3"]]):
        as_parquet({"x": pa.array(cells, pa.string())}, tmp_path / f"{number}.parquet")
    splits = splits_of(inline, [str(tmp_path)])
    assert [split.schema.types for split in splits] == [NUMBERS] * 4
    assert len({split.schema for split in splits}) == 1
    assert [split.schema.source for split in splits] == [split.shards[0].name for split in splits]
    assert len(samples_taken) == 2  # The empty shard showed nothing.


def test_a_job_that_needs_no_types_takes_no_sample(inline, tmp_path, samples_taken):
    spec = InputSpec(Options(), TABLE_FORMATS, needs_column_types=False)
    (split,) = split_inputs(inline, as_parquet({"text": ["1", "2"]}, tmp_path / "table"), spec)
    assert split.schema.types == TEXTS
    assert not samples_taken
