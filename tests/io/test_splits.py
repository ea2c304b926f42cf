"""However a text is packed and cut, each line lies in one split, and keeps its number."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.io.batch import Request
from dmtool.io.formats.base import InputSpec
from dmtool.io.formats.lines import LINES
from dmtool.io.scan import by_batch, scan, split_inputs
from dmtool.options import Options

texts = st.lists(st.sampled_from(["a", "é" * 40, "word " * 9, "\n", "\r\n", "\r"]), max_size=80).map("".join)


def lines_of(batch):
    return list(zip(batch.positions.tolist(), batch.records.tolist(), strict=True))


def numbered_lines(engine, path, encoding="utf-8"):
    splits = split_inputs(engine, [str(path)], InputSpec(Options(encoding=encoding), [LINES]))
    scanned = scan(engine, splits, lambda _: by_batch(Request(), lines_of), skip_bad=False, phase="")
    for part, lines in enumerate(scanned.parts):
        yield from (
            (int(scanned.describe_position(part, position).split()[-1]), line) for position, line in lines
        )


@given(
    texts,
    st.sampled_from([bytes, gzip.compress]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
)
def test_each_line_is_in_one_split_with_its_number(inline, small_splits, tmp_path, text, pack, encoding):
    (tmp_path / "text").write_bytes(pack(text.encode(encoding)))
    expected = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    assert list(numbered_lines(inline, tmp_path / "text", encoding)) == expected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_endless_line_is_refused(inline, small_splits, tmp_path, monkeypatch, pack):
    monkeypatch.setattr("dmtool.io.formats.text.MAX_LINE_BYTES", 20_000)
    (tmp_path / "text").write_bytes(pack(b"x" * 100_000))
    with pytest.raises(InputError, match="longer than the limit"):
        list(numbered_lines(inline, tmp_path / "text"))


def test_a_bad_line_in_a_late_split_has_its_own_number(inline, small_splits, tmp_path):
    (tmp_path / "text").write_bytes(b"good line\n\n" * 100 + b"caf\xe9\n")
    with pytest.raises(InputError, match=r"line 201: undecodable"):
        list(numbered_lines(inline, tmp_path / "text"))
