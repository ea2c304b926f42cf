"""Results as text and as Parquet."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dmtool.io.formats.jsonl import JSON_LINES
from dmtool.io.formats.tsv import TSV
from dmtool.io.output import whole_file
from dmtool.io.parquet_output import write_parquet
from dmtool.io.strings import Strings

floats = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), floats, floats, st.text()), max_size=9))
@example([(0, 1e16, 1e-5, ""), (1, 9999999999999998.0, 1e-4, '\t"\\')])
def test_fields_are_spelled_as_python_spells_them(rows):
    table = {
        "n": np.array([row[0] for row in rows], np.int64),
        "pair": np.array([row[1:3] for row in rows]).reshape(-1, 2),
        "absent": None,
        "text": Strings.of(row[3] for row in rows),
    }
    records = [
        json.dumps({"n": n, "pair": [x, y], "text": text}, ensure_ascii=False) for n, x, y, text in rows
    ]
    assert JSON_LINES.spell_table(table).tobytes().decode() == "".join(f"{record}\n" for record in records)
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
    lines = [f"{n}\t{x}\t{y}\t{text.translate(escapes)}\n" for n, x, y, text in rows]
    assert TSV.spell_table(table).tobytes().decode() == "".join(lines)


@pytest.mark.parametrize("name", ["table.parquet", "table.parquet.gz"])
@pytest.mark.parametrize("pieces", [0, 1, 40])
def test_parquet_pieces_make_one_file(inline, tmp_path, name, pieces):
    rng = np.random.default_rng(0)
    columns = {f"c{n}": rng.normal(size=9000) for n in range(16)}
    table = pa.table(
        columns | {"tag": ["a", None, "b"] * 3000, "nested": [{"list": [n, 1]} for n in range(9000)]}
    )
    bounds = np.sort(np.append(rng.integers(9000, size=pieces), 0)).tolist()
    with whole_file(tmp_path / name) as output:
        write_parquet(inline, output, table.schema, table.__getitem__, list(map(slice, bounds, bounds[1:])))
    content = (tmp_path / name).read_bytes()
    assert (
        pq.read_table(pa.BufferReader(gzip.decompress(content) if "gz" in name else content))
        == table[: bounds[-1]]
    )
