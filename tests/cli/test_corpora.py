"""Corpora as they are published: folders of shards, nested fields and chats."""

import csv
import gzip
import importlib
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

TEXTS = [
    " ".join(f"w{word}" for word in row) for row in np.random.default_rng(0).integers(9999, size=(6, 30))
]
TEXTS[4] = TEXTS[0]
PAIR = [["0", "4", "1.0"]]


def jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def shard(texts):
    return jsonl({"text": text} for text in texts)


def write_parquet(cli, name, table):
    (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), cli.folder / name)


@pytest.fixture
def shards(cli):
    cli.write("c4/a.json.gz", gzip.compress(shard(TEXTS[:2])))
    cli.write("c4/b.jsonl.zstd", zstd.compress(shard(TEXTS[2:4])))
    cli.write("c4/data/c", shard(TEXTS[4:]))
    cli.write("c4/README.md", "# A data set\n")
    cli.write("c4/sources.txt", "Gathered from the web.\n")


def test_shards_are_known_by_their_content(cli, shards):
    cli.write("test.jsonl", shard(TEXTS[2:3]))
    summary = cli.summary("lsh", "test.jsonl", "--against", "c4", "--require", "pairs==0", status=1)
    assert (summary["against_items"], summary["pairs"]) == (6, 1)
    assert [summary["read_as"]["against"][key] for key in ("format", "files", "passed_over")] == [
        "jsonl",
        3,
        2,
    ]


def test_no_shard_is_taken_for_a_stray(cli, shards):
    cli.write("c4/noted.json", b"# exported\n" + shard(TEXTS[:1]))
    cli.write("c4/state.json", shard(TEXTS[:1]))
    cli.write("c4/000001_0", f"url,text\nx,{TEXTS[0]}\n")
    cli.write("elsewhere/d.jsonl", shard(TEXTS[:1]))
    (cli.folder / "c4/link").symlink_to("../elsewhere")
    (cli.folder / "elsewhere/back").symlink_to("../c4")
    assert cli.summary("lsh", "c4")["items"] == 10


def test_one_table_does_not_hide_a_folder_of_documents(cli):
    cli.write("docs/a.md", TEXTS[0])
    cli.write("docs/b.txt", TEXTS[0])
    cli.write("docs/index.csv", "file,year\na.md,2020\n")
    assert cli.rows("lsh", "docs") == [["docs/a.md", "docs/b.txt", "1.0"]]
    cli.write("docs/index.csv", "text\n" + "\n".join(TEXTS))
    assert "--format text" in cli.refusal("lsh", "docs")


def test_include_picks_shards(cli, shards):
    assert cli.summary("lsh", "c4", "--include", "*.gz", "--include", "data/*")["items"] == 4
    assert "--include" in cli.refusal("lsh", "c4", "--include", "*.csv")


def test_an_output_never_replaces_a_shard(cli, shards):
    assert "also an input" in cli.refusal("lsh", "c4", "--emit", "unique", "-o", "c4/a.json.gz")


def test_shard_and_row_name_a_record_where_ids_restart(cli):
    for name, texts in ("a", TEXTS[:3]), ("b", TEXTS[3:]):
        cli.write(f"c/{name}.jsonl", jsonl({"id": id, "text": text} for id, text in enumerate(texts)))
    assert "shard:row" in cli.refusal("lsh", "c")
    assert cli.rows("lsh", "c", "--id-field", "shard:row") == [["c/a.jsonl:0", "c/b.jsonl:1", "1.0"]]


@pytest.mark.parametrize("flag", [["--against", "a.jsonl"], ["--against=a.jsonl"]])
def test_every_path_after_against_belongs_to_it(cli, flag):
    for name, texts in ("in", TEXTS[:1]), ("a", TEXTS[1:3]), ("b", TEXTS[3:]):
        cli.write(f"{name}.jsonl", shard(texts))
    summary = cli.summary("lsh", "in.jsonl", *flag, "b.jsonl")
    assert (summary["items"], summary["against_items"], summary["pairs"]) == (1, 5, 1)


def test_spark_and_hive_layouts(cli):
    write_parquet(cli, "hive/lang=de/part-0.parquet", {"text": TEXTS[:3]})
    write_parquet(cli, "hive/lang=pt%2FBR/part-0.parquet", {"text": TEXTS[3:]})
    write_parquet(cli, "hive/_temporary/0/part-0.parquet", {"text": TEXTS})
    cli.write("hive/_SUCCESS", "")
    assert cli.summary("lsh", "hive", "--emit", "unique", "-o", "clean.parquet")["items"] == 6
    kept = pq.read_table(cli.folder / "clean.parquet").to_pydict()
    assert kept == {"text": [*TEXTS[:4], TEXTS[5]], "lang": ["de"] * 3 + ["pt/BR"] * 2}


def test_shards_may_differ_in_nullability_order_and_string_type(cli):
    strict = pa.schema([pa.field("id", pa.int64(), False), pa.field("text", pa.string(), False)])
    write_parquet(cli, "c/0.parquet", pa.table([[0, 1, 2], TEXTS[:3]], schema=strict))
    write_parquet(
        cli, "c/1.parquet", {"text": pa.array([*TEXTS[3:5], None], pa.string_view()), "id": [3, 4, 5]}
    )
    cli("lsh", "c", "--emit", "unique", "-o", "clean.parquet")
    kept = pq.read_table(cli.folder / "clean.parquet").to_pydict()
    assert kept == {"id": [0, 1, 2, 3, 5], "text": [*TEXTS[:4], None]}


FIELDS = {
    "doc.text": lambda text: {"doc": {"text": text, "url": "x"}},
    "question,answer": lambda text: {"question": text[:50], "answer": text[50:]},
    "messages": lambda text: {
        "messages": [{"role": "user", "content": part} for part in (text[:50], text[50:])]
    },
    "turns": lambda text: {"turns": [{"from": "human", "value": text}]},
    "gemini": lambda text: {"gemini": [{"role": "user", "parts": [{"text": text}]}]},
    "calls": lambda text: {
        "calls": [
            {"role": "system", "content": TEXTS[1]},
            {"role": "assistant", "tool_calls": [{"function": {"arguments": text}}]},
        ]
    },
    "paragraphs": lambda text: {"paragraphs": text.split()},
}


@pytest.mark.parametrize("field", FIELDS)
def test_nested_joined_and_chat_fields(cli, field):
    records = list(map(FIELDS[field], TEXTS))
    cli.write("c.jsonl", jsonl(records))
    write_parquet(cli, "c.parquet", pa.Table.from_pylist(records))
    for name in ("c.jsonl", "c.parquet"):
        assert cli.rows("lsh", name, "--text-field", field) == PAIR


@pytest.mark.parametrize(
    "type",
    [
        pa.large_string(),
        pa.string_view(),
        pa.dictionary(pa.int8(), pa.string()),
        pa.binary(),
        pa.list_(pa.string_view(), 1),
    ]
    + [kind(pa.string_view()) for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)],
    ids=str,
)
def test_arrow_string_and_list_types(cli, type):
    values = [[text] for text in TEXTS] if "list" in str(type) else TEXTS
    feather.write_feather(pa.table({"text": pa.array(values, type)}), cli.folder / "c.arrow")
    assert cli.rows("lsh", "c.arrow") == PAIR


def test_long_window_zstandard(cli):
    stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    cli.write("c.jsonl.zst", stream.compress(shard(TEXTS)) + stream.flush())
    assert cli.rows("lsh", "c.jsonl.zst") == PAIR


def test_what_could_pass_for_shingles_is_refused_by_cause(cli):
    cli.write("c.csv", "id,content\n" + "".join(f"d{id},{text}\n" for id, text in enumerate(TEXTS)))
    assert "--text-field" in cli.refusal("lsh", "c.csv")
    cli.write(
        "news.txt", "".join(f"t{id} The tide came in, and the boats rose. Nobody saw it go.\n" for id in "12")
    )
    assert "--format" in cli.refusal("lsh", "news.txt")
    cli.write("c.jsonl", shard(TEXTS))
    assert "is repeated" in cli.refusal("lsh", "c.jsonl", "--id-field", "text")


def test_the_output_has_the_format_of_its_name(cli):
    ids = ["=1+1", 'a\\b,"c"\t']
    cli.write("c.jsonl", jsonl({"id": id, "text": TEXTS[0]} for id in ids))
    for name in ("p.tsv", "p.csv", "p.jsonl", "p.parquet"):
        cli("lsh", "c.jsonl", "-o", name)
    pair = {"id_a": ids[0], "id_b": ids[1], "jaccard": 1.0}
    assert (cli.folder / "p.tsv").read_text() == '=1+1\ta\\\\b,"c"\\t\t1.0\n'
    assert list(csv.reader((cli.folder / "p.csv").read_text().splitlines())) == [
        list(pair),
        ["'=1+1", ids[1], "1.0"],
    ]
    assert json.loads((cli.folder / "p.jsonl").read_text()) == pair
    assert pq.read_table(cli.folder / "p.parquet").to_pylist() == [pair]


def test_unique_records_stay_as_they_were(cli):
    cli.write("c.csv", f"id,text\n=1+1,{TEXTS[0]}\n")
    cli("lsh", "c.csv", "--emit", "unique", "-o", "clean.csv")
    assert (cli.folder / "clean.csv").read_bytes() == (cli.folder / "c.csv").read_bytes()
