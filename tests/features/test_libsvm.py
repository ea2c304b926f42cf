from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.features.labels import Classes
from dmtool.features.read import Examples, read_dataset
from dmtool.io.strings import Strings
from dmtool.options import Options


@pytest.fixture
def read(inline, tmp_path, small_splits):
    def read(text, **options):
        (tmp_path / "rows").write_bytes(text.encode())
        inputs = [str(tmp_path / "rows")], Options(format="libsvm", **options)
        vectors = read_dataset(inline, Examples(*inputs, is_labelled=True))
        everything = np.arange(len(vectors.matrix))
        rows = vectors.matrix.take(everything)
        pairs = [
            dict(zip(rows.indices[a:b], rows.values[a:b], strict=True))
            for a, b in zip(rows.offsets, rows.offsets[1:], strict=False)
        ]
        return list(zip(vectors.labels.load().tolist(), pairs, strict=True))

    return read


@given(st.lists(st.dictionaries(st.integers(0, 2**31 - 2), st.floats(-1e100, 1e100), max_size=5), min_size=1))
def test_rows_come_back_as_written(read, rows):
    text = "".join(
        "+1 qid:3\t" + " ".join(f"{i}:{v}" for i, v in row.items()) + " # note\r\n" for row in rows
    )
    assert read(text) == [("+1", row) for row in rows]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:nan", "not '2:nan'"),
        ("1 2", "not '2'"),
        ("1 -1:2", "not '-1:2'"),
        ("1 3:1 2:1 3:1", "3 is repeated"),
        ("2:1", "label is missing"),
        ("1 99999999999:1", "under 2³¹"),
    ],
)
def test_a_bad_line_is_named_or_skipped(read, line, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(f"a 1:1\n{line}\nb 2:2\n")
    assert read(f"a 1:1\n{line}\nb 2:2\n", skip_bad=True) == [("a", {1: 1}), ("b", {2: 2})]


@given(st.text("01: .e-#q\né", max_size=30))
def test_any_text_is_read_or_refused(read, text):
    with suppress(InputError):
        assert all(np.isfinite(list(row.values())).all() for _, row in read(text, skip_bad=True))


def test_spellings_of_a_label_are_one_class():
    classes = Classes.of(Strings.of(["Yes", "+1", "10", "1.0", "a", "yes ", "A", "1", "-1", "2"]))
    assert classes.names == ["-1", "+1", "2", "10", "A", "a", "Yes"]
    assert classes.codes.tolist() == [6, 1, 3, 1, 5, 6, 4, 1, 0, 2]
