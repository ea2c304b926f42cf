"""What every run pays: its start-up, and any checkpoint."""

import sys

from tests.benchmarks import bandit, imtrends, lsh, svm
from tests.benchmarks.measure import ROOT, Entry, dmtool

FIXTURES = ROOT / "fixtures"


def start_up():
    commands = {
        "lsh": f"lsh {FIXTURES}/videos.txt",
        "svm train": f"svm train {FIXTURES}/train.txt -o model.npz",
        "kmeans fit": f"kmeans fit {FIXTURES}/points.csv -k 5",
        "bandit replay": f"bandit replay {FIXTURES}/clicks.txt.gz",
        "imtrends build": f"imtrends build {FIXTURES}/crawl.warc.gz -o clean-trends/",
    }
    floor = Entry("Importing numba", [sys.executable, "-c", "import numba"])
    entries = [floor, *(dmtool(name, command) for name, command in commands.items())]
    for entry in entries:
        entry.least_runs = 11
    return entries


def checkpoints():
    texts, _ = svm.raw_text_files(are_reviews_shared=True)
    commands = {
        "lsh, 600 MB to a clean file": f"lsh {lsh.prose()} --emit unique -o clean.jsonl",
        "lsh, the same as gzip shards": f"lsh {lsh.gzipped_prose()} --emit unique -o clean/",
        "svm, 280,000 texts": f"svm train {texts} -o model.npz",
        "bandit, 2,000,000 events": f"bandit replay {bandit.log(2_000_000)}",
        "imtrends, 5,000 pictures": f"imtrends hash {imtrends.photographs()} -o hashes.parquet",
    }
    entries = []
    for name, command in commands.items():
        entries += [
            dmtool(name, command),
            dmtool("The same with --checkpoint", f"{command} --checkpoint work"),
        ]
    return entries


CASES = {"start-up": start_up, "checkpoints": checkpoints}
