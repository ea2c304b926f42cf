"""lsh beside rensa and datasketch."""

from functools import partial
from pathlib import Path

from tests.benchmarks.measure import dmtool, generated, peer
from tests.generate import write_videos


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
        for count in (500_000, 5_000_000)
    ]


CASES = {"lsh-shingles": against_peers, "lsh-scaling": scaling}
