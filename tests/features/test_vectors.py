import gzip
import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.errors import InputError
from dmtool.features.read import Examples, read_dense_numbers
from dmtool.io import Strings
from dmtool.options import Options

ROWS = (np.random.default_rng(0).normal(size=(30, 3)) * 100).round(2)
CSV = "".join(f"{a},{b},{c}\n" for a, b, c in ROWS.tolist())


@pytest.fixture
def read(inline, tmp_path, small_splits):
    def read(*contents, **options):
        paths = [tmp_path / f"file{index}.csv" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dense_numbers(inline, Examples(list(map(str, paths)), Options(**options)))

    return read


def saved(save, *arguments, **options):
    buffer = io.BytesIO()
    save(buffer, *arguments, **options)
    return buffer.getvalue()


def parquet(**columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file, row_group_size=7))


def each_line(pattern):
    return "".join(pattern.format(line, n=number) for number, line in enumerate(CSV.splitlines()))


SAVED = {
    "plain": CSV,
    "spaces": CSV.replace(",", "   ").replace("\n", " \n  "),
    "tabs and spaces": each_line("{}\n").replace(",", " \t"),
    "tabs, no final newline": CSV.replace(",", "\t").rstrip(),
    "comma and space": CSV.replace(",", ", "),
    "BOM, header, CRLF": "\ufeffX,Y,Z\r\n" + CSV.replace("\n", "\r\n"),
    "decimal commas": "x;y;z\n" + CSV.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CSV.replace(",", " ").replace(".", ","),
    "quoted decimal commas": each_line('"{}"\n').replace(",", '","').replace(".", ","),
    "quoted": '"x","y","z"\n' + each_line('"{}"\n').replace(",", '","'),
    "titles": "Export of 2024\nMade by me, today,,\n,,\n\nx,y,z\n" + CSV,
    "title without header": "My points\n" + CSV,
    "comments and empty rows": "# a\n#b\n" + each_line("{}\n,,\n\n#note\n"),
    "trailing separators": "x,y,z,\n" + each_line("{},\n"),
    "empty first column": each_line(",{}\n"),
    "pandas": ",0,1,2\n" + each_line("{n},{}\n"),
    "pandas without index": "0,1,2\n" + CSV,
    "wavelengths": "400,410,420\n" + CSV,
    "savetxt header": "# id,x,y,z\n" + each_line("{n},{}\n"),
    "index saved twice": "Unnamed: 0.1,Unnamed: 0,x,y,z\n" + each_line("{n},{n},{}\n"),
    "Parquet tensors": parquet(v=pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)),
    "R": '"x" "y" "z"\n' + each_line('"{n}" {}\n').replace(",", " "),
    "ids": "ID,x,y,z\n" + each_line('"row, ""{n}""",{}\n'),
    "typographic minus": CSV.replace("-", "−"),
    "gzip": gzip.compress(CSV.encode()),
    "npy": saved(np.save, ROWS),
    "Fortran npy": saved(np.save, np.asfortranarray(ROWS)),
    "big-endian npy": saved(np.save, ROWS.astype(">f8")),
    "images": saved(np.save, ROWS.reshape(30, 1, 3)),
    "gzipped npy": gzip.compress(saved(np.save, ROWS)),
    "npz": saved(np.savez_compressed, x=ROWS, y=np.arange(30)),
    "Parquet columns": parquet(id=np.arange(30), x=ROWS[:, 0], y=ROWS[:, 1], z=ROWS[:, 2]),
    "Parquet lists": parquet(text=["a"] * 30, embedding=ROWS.tolist()),
}


@pytest.mark.parametrize("name", SAVED)
def test_any_way_of_saving_gives_the_same_rows(read, name):
    assert np.array_equal(read(SAVED[name]).matrix.load(), ROWS)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.longdouble])
def test_any_real_dtype(read, dtype):
    rows = np.abs(ROWS / 2).astype(dtype)
    assert np.array_equal(read(saved(np.save, rows)).matrix.load(), rows)


@pytest.mark.parametrize("text", ["0 1\n2 3\n", "1\n2\n", "0,1,2\n5,1,1\n", "1.5,2.5"])
def test_a_first_row_of_numbers_is_data(read, text):
    assert len(read(text).matrix) == len(text.splitlines())


def test_columns_ids_and_a_second_file_in_another_order(read):
    vectors = read(
        'a,Name,b,c\n1,"x ""1""",2,no\n', "B,A,c,name\n4,3,no,y\n", columns="a,B", id_column="name"
    )
    assert vectors.matrix.load().tolist() == [[1, 2], [3, 4]]
    assert vectors.row_names(np.arange(2)).tolist() == ['x "1"', "y"]
    assert read("a,b\n1,2\n", "B,A\n4,3\n").matrix.load().tolist() == [[1, 2], [3, 4]]
    assert np.array_equal(read(SAVED["npy"], columns="3,1-2").matrix.load(), ROWS[:, [2, 0, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV + "1,2\n", "line 31: 2 columns, where the table has 3"),
        ("1,2\n" + CSV, "line 1: 2 columns"),
        ("1,2,3,4\n" + CSV, "line 1: 4 columns"),
        ("nan,NaN,nan\n" + CSV, "line 1: column 1 is NaN"),
        ("1,oops,3\n" + CSV, "line 1: column 2 holds 'oops'"),
        ("x,y,z\n" + CSV + "1,-inf,3\n", "line 32: column 'y' is infinite"),
        (CSV + "1,1e999,3\n", "line 31: column 2 is infinite"),
        (CSV + "1,,3\n", "line 31: column 2 is empty"),
        (CSV + "#N/A,2,3\n", "line 31: column 1 holds '#N/A'"),
        (SAVED["decimal commas"] + "1.234;2;3\n", "the decimal mark is ','"),
        ("1,234\t5\n7,000\t6\n", "decimals or thousands"),
        ("x,y,z\nERR,ERR,ERR\n" + CSV, "line 2: column 'x' holds 'ERR'"),
        ("id,x\n#a,1\n#b,\n#c,2\n#d,3\n", "line 3: column 'x' is empty"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        (saved(np.save, np.where(np.arange(30)[:, None] == 4, np.nan, ROWS)), "row 5: column 1 is NaN"),
        (saved(np.save, ROWS + 1j), "real numbers"),
        (saved(np.save, np.array([{}])), "never loads"),
        (SAVED["npy"][:-8], "cut off"),
        (saved(np.savez, a=ROWS, b=ROWS), "there are: a, b"),
        (parquet(v=[[1.0, 2.0], [3.0]]), "row 2: 1 values, where the first row has 2"),
        (parquet(x=[1.0, None]), "row 2: column 'x' is NaN or missing"),
        (parquet(x=[1.0], note=["a"]), "column 'note' is of the type category"),
        (SAVED["Parquet lists"][:-9], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_skipped_rows_keep_the_others_their_positions(read):
    vectors = read(CSV + "1,2\n\n1,nan,3\n4,5,6\n1e999,1,1\n7,8,9\n", skip_bad=True)
    assert vectors.dropped.tolist() == [30, 31, 33]
    assert vectors.row_names(np.array([29, 30, 31])).tolist() == [29, 32, 34]


@given(
    st.lists(st.sampled_from([*'0123.,;\t "#e-x\n\n\r', "1.5", "é"]), max_size=40).map("".join), st.booleans()
)
def test_any_text_is_read_or_refused(read, text, skip_bad):
    with suppress(InputError):
        assert np.isfinite(read(text, skip_bad=skip_bad).matrix.load()).all()


def test_a_quote_at_the_end_of_one_string_does_not_open_the_next():
    assert Strings.of(['a,"b"', 'c "é"" d,e']).split(ord(","))[1].tolist() == ["a", "b", 'c "é"" d', "e"]
