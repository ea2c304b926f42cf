"""lsh beside rensa and datasketch."""

import json
import shlex
from functools import partial
from pathlib import Path

from tests.benchmarks.measure import dmtool, generated, peer
from tests.generate import documents, write_corpus, write_videos


def videos(count):
    return generated(f"videos-{count}.txt", partial(write_videos, count=count))


def pairs_found():
    return f"{len(Path('pairs.tsv').read_text().splitlines()):,} verified pairs"


def against_peers():
    path = videos(500_000)
    return [
        dmtool("dmtool, 16×16", f"lsh {path} --bands 16 --rows 16 -o pairs.tsv", pairs_found),
        dmtool("dmtool, default banding", f"lsh {path} -o pairs.tsv", pairs_found),
        peer("rensa, 16×16", f"minhash.py rensa {path} pairs.tsv", pairs_found),
        peer("datasketch, 16×16", f"minhash.py datasketch {path} pairs.tsv", pairs_found),
    ]


def scaling():
    return [
        dmtool(f"{count:,} items", f"lsh {videos(count)} --bands 16 --rows 16 -o pairs.tsv", pairs_found)
        for count in (500_000, 5_000_000, 10_000_000)
    ]


def kept():
    with open("clean.jsonl", "rb") as file:
        return f"{sum(1 for _ in file):,} kept"


def gigabyte():
    return generated("corpus.jsonl", partial(write_corpus, count=350_000, words=500))


def corpus():
    path = gigabyte()
    return [
        dmtool("dmtool, 16×8", f"lsh {path} --emit unique --bands 16 --rows 8 -o clean.jsonl", kept),
        dmtool("dmtool, default banding", f"lsh {path} --emit unique -o clean.jsonl", kept),
        dmtool("dmtool, --exact", f"lsh {path} --emit unique --exact -o clean.jsonl", kept),
        peer("rensa, 16×8", f"dedup_rensa.py {path} clean.jsonl", kept),
    ]


def corpus_sample():
    path = generated("corpus-25k.jsonl", partial(write_corpus, count=25_000, words=500))
    return [
        dmtool("dmtool, 16×8", f"lsh {path} --emit unique --bands 16 --rows 8 -o clean.jsonl", kept),
        peer("datatrove, 16×8", f"dedup_datatrove.py {path} clean.jsonl", kept),
    ]


def write_exact_copies(path):
    Path(path).write_text(
        "".join(
            json.dumps({"id": n, "text": text}, ensure_ascii=False) + "\n"
            for n, text in enumerate([*documents(1, copies=1)] * 100_000)
        )
    )


def crowds():
    inputs = {
        "distinct": generated("distinct.jsonl", partial(write_corpus, count=100_000, copies=0)),
        "copies": generated("copies.jsonl", write_exact_copies),
        "near copies": generated("near.jsonl", partial(write_corpus, count=100_000, copies=1, changed=0.01)),
        "variants": generated("variants.jsonl", partial(write_corpus, count=100_000, copies=1)),
    }
    first_pairs = dmtool("near copies, pairs into `head`", f"lsh {inputs['near copies']}")
    first_pairs.command = ["sh", "-c", f"{shlex.join(first_pairs.command)} | head"]
    return [
        *(
            dmtool(f"{name}, unique", f"lsh {path} --emit unique -o clean.jsonl", kept)
            for name, path in inputs.items()
        ),
        *(
            dmtool(f"{name}, clusters", f"lsh {path} --emit clusters -o pairs.tsv", pairs_found)
            for name, path in inputs.items()
        ),
        first_pairs,
    ]


CASES = {
    "lsh-shingles": against_peers,
    "lsh-scaling": scaling,
    "lsh-corpus": corpus,
    "lsh-datatrove": corpus_sample,
    "lsh-crowds": crowds,
}
