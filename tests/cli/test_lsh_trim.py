"""--trim through the real command: shards, folders of documents, the back ends and the report."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import naive_trimming as naive
from tests.generate import documents

FOOTER = "Terms & <b>conditions</b>"


def pages(count):
    """Distinct pages, which share a footer, and of which every third has one of two long passages."""
    texts = list(documents(count + 2, words=200, copies=0))
    passages = [texts.pop(), texts.pop()]
    return [
        f"{text} {number}\n{passages[number % 2]} {number}\n{FOOTER}"
        if number % 3 == 0
        else f"{text}\n{FOOTER}"
        for number, text in enumerate(texts)
    ]


def as_jsonl(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


@pytest.mark.slow
def test_shards_equal_the_twin_on_every_back_end(cli, cluster):
    texts = pages(90)
    cli.write("corpus/a.jsonl", as_jsonl(texts[:20]))
    cli.write("corpus/b.jsonl", as_jsonl([*texts[20:40], texts[0]]))
    cli.write("corpus/c.jsonl.gz", gzip.compress(as_jsonl(texts[40:60])))
    pq.write_table(pa.table({"text": texts[60:]}), cli.folder / "corpus/d.parquet")
    left = naive.trim(texts)

    for number, flags in enumerate([["--workers", 1], ["--workers", 2], ["--scheduler", cluster.address]]):
        clean = cli.folder / f"clean{number}"
        summary = cli.summary(
            "lsh", "corpus/", "--emit", "unique", "--trim", "lines,passages", "-o", f"{clean}/", *flags
        )
        assert (clean / "a.jsonl").read_bytes() == as_jsonl(left[:20])
        assert (clean / "b.jsonl").read_bytes() == as_jsonl(left[20:40])
        assert gzip.decompress((clean / "c.jsonl.gz").read_bytes()) == as_jsonl(left[40:60])
        assert pq.read_table(clean / "d.parquet", use_threads=False)["text"].to_pylist() == left[60:]
        assert (summary["trimmed_records"], summary["trimmed_bytes"], 0) == naive.figures(texts, left)


def test_files_keep_their_compression_and_their_byte_order_mark(cli):
    cli.write("pages/a.txt", f"\ufeff{FOOTER}\r\nOne\r\n")
    cli.write("pages/deep/b.txt.gz", gzip.compress(f"Two\n{FOOTER}\n".encode()))
    cli.write("pages/c.txt", f"{FOOTER}\n")
    cli.write("pages/d.txt", "Four\n")
    command = ["lsh", "pages", "--emit", "unique", "--trim", "lines", "--trim-documents", 2]
    cli(*command, "-o", "clean/", "--require", "trimmed_records==3")

    clean = cli.folder / "clean"
    assert (clean / "a.txt").read_bytes().decode() == "\ufeffOne\r\n"
    assert gzip.decompress((clean / "deep/b.txt.gz").read_bytes()) == b"Two\n"
    assert not (clean / "c.txt").exists()
    assert (clean / "d.txt").read_text() == "Four\n"
    assert "Kept 3 of 4 items" in cli.stderr
    assert "write a folder" in cli.refusal(*command)


def test_the_report_shows_what_was_cut_most_often(cli):
    texts = pages(31)
    cli.write("corpus.jsonl", as_jsonl(texts))
    cli("lsh", "corpus.jsonl", "--emit", "unique", "--trim", "lines,passages", "--report", "report.html")
    lines, passages = (cli.folder / "report.html").read_text().split("The commonest")[1:]
    assert "<td class=number>31</td>" in lines
    assert "Terms &amp; &lt;b&gt;conditions&lt;/b&gt;" in lines
    commoner, rarer = (texts[number].splitlines()[1][:100] for number in (0, 3))
    assert (
        passages.index("number>5<")
        < passages.index(commoner)
        < passages.index("number>4<")
        < passages.index(rarer)
    )


def test_runs_that_rewrite_no_text_are_refused(cli):
    cli.write("corpus.jsonl", as_jsonl(["a"]))
    cli.write("sets.txt", "a1 1 2 3\na2 4 5 6\n")
    np.save(cli.folder / "vectors.npy", np.eye(3))
    unique = ["--trim", "lines", "--emit", "unique"]
    assert "needs --emit unique" in cli.refusal("lsh", "corpus.jsonl", "--trim", "lines", "--emit", "marked")
    assert "--trim cannot be used with --index" in cli.refusal(
        "lsh", "corpus.jsonl", *unique, "--index", "i", "--update"
    )
    assert "lists of shingles" in cli.refusal("lsh", "sets.txt", *unique)
    assert "only vectors" in cli.refusal("lsh", "vectors.npy", *unique, "-o", "clean.npy")
