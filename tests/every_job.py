"""Commands that exercise every job, and the data that they read."""

import json
import os
import shutil

import numpy as np

from tests.crawls import gzipped, record
from tests.generate import customers, people, write_corpus, write_mixture, write_table
from tests.picture_sets import shapes, write_folder, write_tar
from tests.support import FIXTURES, MINILM

# {0} is the folder of the data, and {1} that of the outputs which a later command reads.
JOBS = {
    "lsh": ["lsh {0}/corpus.jsonl -o out/pairs", "lsh {0}/corpus.jsonl --exact --emit unique -o out/clean"],
    "lsh in production": [
        "lsh {0}/corpus.jsonl --index {1}/index --update --emit marked -o out/marked/",
        "lsh {0}/more.jsonl --index {1}/index --update --emit unique -o out/clean/",
        "lsh {0}/more.jsonl --against {0}/corpus.jsonl -o out/leaks",
    ],
    "records": [
        "lsh {0}/people.csv --text-field name,town --preset records -o out/pairs",
        "lsh {0}/people.csv --text-field name,town --preset records --emit marked -o out/marked.csv",
        "lsh {0}/people.csv --against {0}/others.csv --text-field name,town --preset records --emit links",
    ],
    "embeddings": [
        f"lsh {{0}}/short.jsonl --embed {MINILM} --threshold 0.5 -o out/pairs",
        f"kmeans fit {{0}}/short.jsonl --embed {MINILM} -k 3 -o out/centres",
    ],
    "pictures": [
        "lsh {0}/pictures.tar --emit unique --keep max:pixels -o out/clean.tar",
        "lsh {0}/pictures --against {0}/pictures.tar -o out/pairs",
        "svm train {0}/pictures -o out/model",
    ],
    "kmeans": ["kmeans fit {0}/rows.npy -k 150 -o out/centres --representatives out/rows"],
    "svm": [
        "svm train {0}/labelled.npy --kernel rbf --features 400 --test {0}/labelled.npy -o out/model",
        "svm train {0}/labelled.npy --solver sgd --epochs 3 -o out/linear",
        "svm train {0}/customers.csv --label-column churn --holdout 0.2 -o out/table",
        "svm train {0}/corpus.jsonl --labels {0}/labels.txt --text-column text --holdout 0.2 -o out/words",
        "svm train {0}/labelled.npy --columns 2-9 --time-column 10 --metric f1 --holdout 0.2 -o out/alarm",
    ],
    "bandit": [
        "bandit simulate --events 40000 -o {1}/log --best-policy {1}/best.py",
        "bandit tune {1}/log -o out/alphas",
        "bandit replay {1}/log --policy {1}/best.py,random",
    ],
    "imtrends": [
        "imtrends hash {0}/crawl.warc.gz -o {1}/hashes.parquet",
        "imtrends cluster {1}/hashes.parquet -o out/trends",
    ],
}


def write_data(folder):
    """Each is large enough for several tasks."""
    write_corpus(folder / "corpus.jsonl", count=5000)
    write_corpus(folder / "more.jsonl", count=3000, changed=0.05)
    write_table(folder / "customers.csv", list(customers(2000)))
    (folder / "labels.txt").write_text("a\nb\nc\nd\n" * 1250)
    write_mixture(folder / "rows.npy", 32_000, 200, clusters=10)
    rows = np.load(folder / "rows.npy")
    np.save(folder / "labelled.npy", np.c_[rows[:, :50].sum(axis=1) > 0, rows])
    write_table(folder / "people.csv", people(30_000, seed=0))
    write_table(folder / "others.csv", people(9000, seed=1))
    short_texts = (
        json.dumps({"text": f"{person['name']} of {person['town']}"}) for person in people(900, seed=2)
    )
    (folder / "short.jsonl").write_text("\n".join(short_texts))
    pictures = shapes(300, seed=0)
    write_folder(folder / "pictures", pictures)
    write_tar(folder / "pictures.tar", pictures)
    filler = record("http://a.example/", os.urandom(4 << 20), Content_Type="video/mp4")
    (folder / "crawl.warc.gz").write_bytes(gzipped([filler], 0) + (FIXTURES / "crawl.warc.gz").read_bytes())
    return folder


def results(cli, job, data, *flags, carried="out", **options):
    """What a job's commands print, and the bytes of their files."""
    folders = {cli.folder / "out", cli.folder / carried}
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    printed = [cli(*command.format(data, carried).split(), *flags, **options) for command in JOBS[job]]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return printed, {str(path): path.read_bytes() for path in files}
