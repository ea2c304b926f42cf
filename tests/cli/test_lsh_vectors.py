import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = np.array([[1, 0, 0], [0, 1, 0.5], [2, 0.125, 0], [0, 0, 0], [0, 3, 1.5]], np.float32)


def write_records(cli, name):
    records = [
        {"id": "abcde"[at], "text": "x" * at, "embedding": row} for at, row in enumerate(ROWS.tolist())
    ]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), cli.folder / name)
    elif name.endswith(".csv"):
        cli.write(
            name,
            "id,text,embedding\n" + "".join('{id},{text},"{embedding}"\n'.format(**own) for own in records),
        )
    else:
        cli.write(name, "".join(f"{json.dumps(record)}\n" for record in records))


def test_an_array_with_every_emit(cli):
    np.save(cli.folder / "rows.npy", ROWS.astype(np.float16))
    summary = cli.summary("lsh", "rows.npy", "--report", "report.html")
    assert cli.stdout == "0\t2\t0.998053\n1\t4\t1.0\n"
    assert [summary[key] for key in ("measure", "threshold", "empty", "measured_recall")] == [
        "cosine",
        0.95,
        1,
        1,
    ]
    assert (
        cli("lsh", "rows.npy", "--emit", "course")
        == cli("lsh", "rows.npy", "--emit", "clusters")
        == "0\t2\n1\t4\n"
    )
    assert cli("lsh", "rows.npy", "--emit", "marked") == "0\t\n1\t\n2\t0\n3\t\n4\t1\n"
    cli("lsh", "rows.npy", "--emit", "unique", "-o", "clean.npy")
    clean = np.load(cli.folder / "clean.npy")
    assert clean.dtype == np.float16 and np.array_equal(clean, ROWS[[0, 1, 3]])


def test_a_folder_of_arrays_keeps_its_shards(cli):
    (cli.folder / "rows").mkdir()
    for name, rows in (("a", ROWS[:2]), ("b", ROWS[2:4]), ("c", ROWS[4:])):
        np.save(cli.folder / f"rows/{name}.npy", rows)
    cli("lsh", "rows", "--emit", "unique", "-o", "clean/")
    assert [np.load(cli.folder / f"clean/{name}.npy").tolist() for name in "abc"] == [
        ROWS[:2].tolist(),
        [[0, 0, 0]],
        [],
    ]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv", "rows.parquet"])
def test_a_field_of_vectors_is_compared_and_is_not_text(cli, name):
    write_records(cli, name)
    flags = ["--vector-field", "embedding"]
    assert cli("lsh", name, *flags, "--emit", "clusters", "--keep", "longest") == "c\ta\ne\tb\n"
    assert cli.summary("lsh", name, *flags, "--emit", "unique", "-o", f"clean-{name}")["kept"] == 3
    np.save(cli.folder / "other.npy", ROWS[4:])
    assert cli("lsh", f"clean-{name}", *flags, "--against", "other.npy") == "b\t0\t1.0\n"
    assert "give --vector-field embedding" in cli.refusal("lsh", name, "--text-field", "embedding")


def test_refusals_name_the_cause(cli):
    np.save(cli.folder / "rows.npy", ROWS)
    np.save(cli.folder / "wide.npy", np.ones((2, 4)))
    np.save(cli.folder / "nan.npy", [[1, 2], [np.nan, 1]])
    write_records(cli, "rows.jsonl")
    cli.write("odd.jsonl", '{"e": [1, 2]}\n{"e": "none"}\n')
    for cause, arguments in {
        "line 2: the field 'e' is no list": "odd.jsonl --vector-field e",
        "4 dimensions": "rows.npy --against wide.npy",
        "row 2: a value of the vector": "nan.npy",
        "--bands is for shingles of text": "rows.npy --bands 4",
        "--index holds shingles of text": "rows.npy --index saved --update",
        "--against holds vectors": "rows.jsonl --against rows.npy",
        "--against-vector-field names": "rows.npy --against rows.jsonl",
        "which is npy, not csv": "rows.npy --emit unique -o clean.csv",
    }.items():
        assert cause in cli.refusal("lsh", *arguments.split())


def test_many_vectors_lose_under_a_hundredth_of_their_pairs_on_any_number_of_workers(cli):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 24))[rng.integers(20, size=25_000)] + rng.normal(size=(25_000, 24))
    np.save(
        cli.folder / "rows.npy", rng.permutation(np.r_[rows, rows[:5000] + rng.normal(0, 0.4, (5000, 24))])
    )
    exact, summary = set(cli("lsh", "rows.npy", "--exact").splitlines()), cli.summary("lsh", "rows.npy")
    found = set(cli.stdout.splitlines())
    assert found <= exact and len(found) >= 0.99 * len(exact) > 2000
    assert summary["sampled_pairs"] > 100 and summary["measured_recall"] >= 0.99
    assert cli("lsh", "rows.npy", "--workers", 1) == cli.stdout


@pytest.mark.parametrize("heading", ["", "id,text,embedding\n"])
def test_a_file_with_no_records_is_refused_unless_others_have_some(cli, heading):
    write_records(cli, "rows.csv")
    flags = [cli.write("empty.csv", heading), "--vector-field", "embedding", "--emit", "clusters"]
    assert "no records" in cli.refusal("lsh", *flags, "--against", "rows.csv")
    assert "no records" in cli.refusal("lsh", "rows.csv", *flags[1:], "--against", "empty.csv")
    assert cli("lsh", flags[0], "rows.csv", *flags[1:]) == "a\tc\nb\te\n"


def test_an_array_with_no_rows_is_refused(cli):
    np.save(cli.folder / "empty.npy", ROWS[:0])
    np.save(cli.folder / "rows.npy", ROWS)
    assert "no records" in cli.refusal("lsh", "empty.npy")
    assert "no records" in cli.refusal("lsh", "rows.npy", "--against", "empty.npy")
