"""Folders of shards out, and daily batches against an index."""

import bz2
import gzip
import json
import shutil
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmtool.io.compression import compressed, decompressed
from tests.generate import documents, write_corpus

TEXTS = list(documents(6, words=40, copies=0))


def jsonl(*rows):
    return "".join(json.dumps({"text": TEXTS[row]}) + "\n" for row in rows).encode()


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_shard_keeps_its_name_format_and_compression(cli):
    cli.write("in/a.json.gz", gzip.compress(jsonl(0, 1, 0)))
    cli.write("in/b.jsonl.zstd", compressed(jsonl(1), ".zst"))
    cli.write("in/c.jsonl", b"")
    cli.write("in/d.csv.bz2", bz2.compress(f'n;text\r\n1;"{TEXTS[0]}"\r\n2;"{TEXTS[2]}"\r\n'.encode()))
    cli.write("in/README.md", "A data set.")
    table = pa.table({"text": [TEXTS[2], TEXTS[3]], "tags": [[1], [2]]}, metadata={"about": "this"})
    pq.write_table(table, cli.write("in/lang=de/e.parquet", b""), compression="zstd")
    with pa.ipc.new_stream(cli.write("in/lang=de/f.arrow", b""), table.schema) as writer:
        writer.write(pa.table({"text": [TEXTS[4], TEXTS[3]], "tags": [[3], [4]]}))
    assert cli.summary("lsh", "in", "--emit", "unique", "-o", "out/clean/")["kept"] == 5
    files = files_in(clean := cli.folder / "out/clean")
    assert set(files) == set(files_in(cli.folder / "in")) - {"README.md"}
    assert gzip.decompress(files["a.json.gz"]) == jsonl(0, 1)
    assert decompressed(files["b.jsonl.zstd"], ".zst") == files["c.jsonl"] == b""
    assert bz2.decompress(files["d.csv.bz2"]) == f'n;text\r\n2;"{TEXTS[2]}"\r\n'.encode()
    parquet = pq.ParquetFile(clean / "lang=de/e.parquet")
    assert parquet.read().equals(table.slice(1)) and parquet.schema_arrow.metadata == {b"about": b"this"}
    assert parquet.metadata.row_group(0).column(0).compression == "ZSTD"
    assert pa.ipc.open_stream(files["lang=de/f.arrow"]).read_all()["tags"].to_pylist() == [[3]]
    assert cli.summary("lsh", clean)["items"] == 5


def test_large_and_small_shards_hold_what_one_file_would(cli):
    write_corpus(cli.folder / "all.jsonl", count=7000)
    lines = (cli.folder / "all.jsonl").read_bytes().splitlines(keepends=True)
    cli.write("in/0.jsonl", b"".join(lines[:3500]))
    cli.write("in/1.jsonl.gz", gzip.compress(b"".join(lines[3500:6900]), 1))
    for shard in range(10):
        cli.write(f"in/2{shard}.jsonl", b"".join(lines[6900 + 10 * shard :][:10]))
    for emit in ("unique", "marked"):
        cli("lsh", "in", "--emit", emit, "-o", f"{emit}/")
        files = sorted(files_in(cli.folder / emit).items())
        joined = b"".join(
            gzip.decompress(content) if name.endswith("gz") else content for name, content in files
        )
        assert len(files) == 12 and joined.decode() == cli("lsh", "all.jsonl", "--emit", emit)


def test_files_from_several_folders_and_a_pipe_get_distinct_names(cli):
    paths = [cli.write(f"data/{day}/part.jsonl", jsonl(day)) for day in (1, 2)]
    cli("lsh", *paths, "--emit", "unique", "-o", "clean/")
    assert files_in(cli.folder / "clean") == {"1/part.jsonl": jsonl(1), "2/part.jsonl": jsonl(2)}
    cli("lsh", "-", "--emit", "unique", "-o", "piped/", stdin=jsonl(1, 1))
    cli("lsh", "-", "-o", "pairs/", stdin=jsonl(1, 1))
    assert files_in(cli.folder / "piped") == {"part-00000.jsonl": jsonl(1)}
    assert files_in(cli.folder / "pairs") == {"part-00000.tsv": b"0\t1\t1.0\n"}


def test_a_folder_of_documents_is_copied(cli):
    for name, text in {"a.txt": TEXTS[0], "b.txt": TEXTS[0], "deep/c.txt": TEXTS[1]}.items():
        cli.write(f"docs/{name}", text)
    cli("lsh", "docs", "--emit", "unique", "-o", "clean/")
    assert files_in(cli.folder / "clean") == {"a.txt": TEXTS[0].encode(), "deep/c.txt": TEXTS[1].encode()}


def test_no_file_is_replaced_and_a_failed_run_leaves_no_folder(cli):
    cli.write("in/a.jsonl", jsonl(0, 0))
    command = "lsh", "in", "--emit", "unique", "-o"
    assert "also an input" in cli.refusal(*command, "in/")
    for name in ("notes.txt", "a.jsonl"):
        mine = cli.write(f"with-{name}/{name}", "mine")
        assert "already holds" in cli.refusal(*command, f"{mine.parent}/")
        assert files_in(mine.parent) == {name: b"mine"}
    (cli.folder / "empty").mkdir()
    for _ in range(2):
        cli(*command, "empty/")
    assert files_in(cli.folder / "empty") == {"a.jsonl": jsonl(0)}
    cli.write("in/b.jsonl", jsonl(1) + b"oops\n")
    cli.refusal(*command, "clean/")
    assert not (cli.folder / "clean").exists()


def test_daily_batches_need_no_old_shards_and_may_be_run_again(cli):
    def day(name, *rows, status=0, flags=()):
        cli.write(f"{name}/part.jsonl", jsonl(*rows))
        command = (
            "lsh",
            name,
            "--index",
            "index",
            "--update",
            "--emit",
            "marked",
            "-o",
            f"{name}-marked/",
            *flags,
        )
        summary = cli.summary(*command, status=status)
        shutil.rmtree(cli.folder / name)
        marks = [
            json.loads(line)["duplicate_of"] for line in (cli.folder / f"{name}-marked/part.jsonl").open()
        ]
        return marks, summary["indexed_items"], summary["added"]

    assert day("monday", 0, 0, 1) == ([None, "0", None], 0, 2)
    assert day("rejected", 2, 0, status=1, flags=["--require", "dropped==0"])[0] == [None, "0"]
    assert day("tuesday", 1, 2, 2) == (["2", None, "4"], 2, 1)
    assert day("monday", 0, 0, 1) == ([None, "0", None], 0, 0) and "has this batch already" in cli.stderr


def test_updates_at_once_all_count(cli):
    runs = [
        cli.start("lsh", cli.write(f"{row}.jsonl", jsonl(row)), "--index", "index", "--update")
        for row in range(3)
    ]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0] * 3
    assert (
        cli.summary("lsh", "-", "--index", "index", "--emit", "clusters", stdin=jsonl(0, 1, 2, 3))["dropped"]
        == 3
    )


KILLED_AT_A_RENAME = """
import os, signal
from dmtool.cli.app import main

def replace(old, new, replace=os.replace):
    if os.path.basename(new).startswith(os.environ["VICTIM"]):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(old, new)

os.replace = replace
main()
"""


@pytest.mark.parametrize("victim", ["texts", "keys", "manifest"])
@pytest.mark.slow
def test_a_killed_update_changes_nothing(cli, victim):
    cli("lsh", cli.write("a.jsonl", jsonl(0, 1)), "--index", "index", "--update")
    shutil.copytree(cli.folder / "index", cli.folder / "unharmed")
    command = (
        "lsh",
        cli.write("b.jsonl", jsonl(1, 2, 3)),
        "--update",
        "--emit",
        "unique",
        "-o",
        "clean/",
        "--index",
    )
    cli.write("killed.py", KILLED_AT_A_RENAME)
    cli.env["VICTIM"] = victim
    killed = cli.start(*command, "index", module="killed")
    assert (killed.communicate(), killed.returncode)[1] == -signal.SIGKILL
    query = cli.start("lsh", "-", "--index", "index", "--emit", "unique")
    assert query.communicate(jsonl(0, 2))[0] == jsonl(2)
    for index in ("index", "unharmed"):
        cli(*command, index)
    assert files_in(cli.folder / "index") == files_in(cli.folder / "unharmed")
    assert files_in(cli.folder / "clean") == {"b.jsonl": jsonl(2, 3)}
