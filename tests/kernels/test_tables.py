"""The tokeniser of cells, beside Python's csv module. Bounds checks are on, so a stray write is an IndexError."""

import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from dmtool.io.strings import Strings

AWKWARD_TEXT = st.text('ab ,;\t\r\n"', max_size=30)


@given(st.lists(AWKWARD_TEXT, max_size=5), st.sampled_from(" ,;\t"))
@example(['"a"\n"b"\n"c"\n"d"'], ",")
def test_any_text_splits_into_cells_inside_its_buffer(texts, separator):
    offsets, cells = Strings.of(texts).split(ord(separator))
    assert offsets[-1] == len(cells)
    assert (offsets[1:] > offsets[:-1]).all()
    assert (cells.starts <= cells.ends).all()
    assert cells.lengths.sum() <= sum(map(len, texts))


@given(st.lists(st.lists(AWKWARD_TEXT, min_size=1, max_size=9), max_size=5), st.sampled_from(",;\t"))
def test_quoted_cells_come_back_as_they_were_written(rows, separator):
    records = []
    for row in rows:
        written = io.StringIO()
        csv.writer(written, delimiter=separator, quoting=csv.QUOTE_ALL, lineterminator="").writerow(row)
        records.append(written.getvalue())
    offsets, cells = Strings.of(records).split(ord(separator))
    assert [cells[offsets[row] : offsets[row + 1]].tolist() for row in range(len(rows))] == rows


def test_source_code_in_cells_is_read_whole(cli):
    """The sniffer tries every separator, and under the wrong one a line break after a quote ends a cell."""
    written = io.StringIO()
    rows = [
        (number, f'def f{number}():\n\t"""\n\tGives {number}.\n\t"""\n\treturn {number}\n')
        for number in range(20)
    ]
    csv.writer(written).writerows([("id", "text"), *rows])
    cli.write("code.csv", written.getvalue())
    assert cli.summary("lsh", "code.csv")["items"] == 20
