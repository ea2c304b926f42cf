"""kmeans beside scikit-learn, faiss and SuperKMeans."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

from dmtool.api import kmeans
from tests.benchmarks import fashion
from tests.benchmarks.measure import dmtool, generated, peer
from tests.benchmarks.reviews import sentence_embeddings
from tests.generate import write_mixture


def cost(path):
    """Worked out here, in float64, for every program alike. Of millions of rows, it takes an even sample."""
    rows, centres = np.load(path, mmap_mode="r"), np.load("centres.npy").astype(float)
    rows = rows[:: len(rows) // 500_000 + 1]
    total = 0.0
    for start in range(0, len(rows), 1000):
        chunk = rows[start : start + 1000].astype(float)
        total += (np.square(centres).sum(axis=1) - 2 * chunk @ centres.T).min(axis=1).sum() + np.square(
            chunk
        ).sum()
    return f"cost {total / len(rows):.5g}"


def entries(path, methods, peers):
    quality = partial(cost, path)
    return [
        *(
            dmtool(f"dmtool, {m}", f"kmeans fit {path} -k 200 --method {m} -o centres.npy", quality)
            for m in methods
        ),
        *(peer(name, f"kmeans.py {key} {path} centres.npy", quality) for key, name in peers.items()),
    ]


def fashion_pixels():
    return generated("fashion.npy", lambda name: np.save(name, fashion.images("train")))


def mixture():
    return generated("mixture.npy", partial(write_mixture, rows=2_000_000, dimensions=750))


def on_fashion():
    peers = {
        "faiss": "faiss, defaults",
        "superkmeans": "SuperKMeans, 25 passes",
    }
    path = fashion_pixels()
    default, *others = entries(path, ["hartigan", "lloyd", "minibatch", "coreset"], peers)
    return [default, fast(path, 200), *others]


def fast(path, k):
    command = f"kmeans fit {path} -k {k} --effort fast -o centres.npy"
    return dmtool("dmtool, --effort fast", command, partial(cost, path))


def on_mixture():
    return entries(
        mixture(), ["hartigan"], {"faiss-all": "faiss, all rows", "faiss": "faiss, defaults (a sample)"}
    )


def embeddings():
    return generated("embeddings.npy", lambda name: np.save(name, sentence_embeddings()))


def with_large_k(make_input, ks, peers):
    path = make_input()
    quality = partial(cost, path)
    return [
        *(dmtool(f"dmtool, k = {k:,}", f"kmeans fit {path} -k {k} -o centres.npy", quality) for k in ks),
        fast(path, ks[0]),
        *(
            peer(name, f"kmeans_large.py {key} {path} {ks[0]} centres.npy", quality)
            for key, name in peers.items()
        ),
    ]


def write_millions(path):
    """Ten rounds of the embeddings, each time moved a third of the way to another one at random."""
    source = np.load(embeddings())
    rng = np.random.default_rng(0)
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (10 * len(source), source.shape[1]))
    for start in range(0, len(rows), len(source)):
        mixed = 2 * source + rng.permutation(source)
        rows[start : start + len(source)] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def on_millions():
    path = generated("millions.npy", write_millions)
    script = f"kmeans_large.py skm-hier {path} 5000 centres.npy"
    return [fast(path, 5000), peer(SUPERKMEANS["skm-hier"], script, partial(cost, path))]


def topic_quality():
    """This needs clones of jacoxu/StackOverflow and PolyAI-LDN/task-specific-datasets in the data folder."""
    titles = Path("StackOverflow/rawText/title_StackOverflow.txt").read_text("utf-8").split("\n")[:20_000]
    tags = np.loadtxt("StackOverflow/rawText/label_StackOverflow.txt")
    banking = pd.read_csv("task-specific-datasets/banking_data/train.csv")
    sets = {"StackOverflow's titles": (titles, tags), "Banking77": (banking.text, banking.category)}

    lines = [
        "| Texts | k | Default | `--components 0` | `--metric euclidean` |",
        "| --- | --: | --: | --: | --: |",
    ]
    for name, (texts, labels) in sets.items():
        k = len(set(labels))
        cells = []
        for choice in ({}, {"components": 0}, {"metric": "euclidean"}):
            settings = [kmeans.Settings(k=k, seed=seed, **choice) for seed in range(3)]
            found = [kmeans.fit(pd.DataFrame({"text": texts}), each).labels for each in settings]
            cells.append(f"{np.mean([normalized_mutual_info_score(labels, each) for each in found]):.3f}")
        lines.append(f"| {name} | {k} | {' | '.join(cells)} |")
    return "\n".join(lines)


def narrow():
    return generated("narrow.npy", partial(write_mixture, rows=200_000, dimensions=32))


def by_lloyd():
    found = []
    for name, path in (("Fashion-MNIST", fashion_pixels()), ("200,000 × 32", narrow())):
        np.save(init := f"first-{path}", np.load(path, mmap_mode="r")[:200])
        command, quality = (
            f"kmeans fit {path} --init {init} --method lloyd --max-iter 50 -o centres.npy",
            partial(cost, path),
        )
        found += [
            dmtool(f"{name}, dmtool", command, quality),
            peer(f"{name}, scikit-learn", f"lloyd.py {path} {init} 50 centres.npy", quality),
        ]
    return found


SUPERKMEANS = {"skm": "SuperKMeans, ten passes", "skm-hier": "SuperKMeans, hierarchical"}
CASES = {
    "kmeans-fashion": on_fashion,
    "kmeans-full": on_mixture,
    "kmeans-embeddings": partial(with_large_k, embeddings, [5000], SUPERKMEANS),
    "kmeans-millions": on_millions,
    "kmeans-pixels": partial(with_large_k, fashion_pixels, [3000], SUPERKMEANS),
    "kmeans-narrow": partial(with_large_k, narrow, [20_000, 5000], {"faiss": "faiss, ten passes"}),
    "kmeans-lloyd": by_lloyd,
}
TABLES = {"kmeans-quality-of-topics": topic_quality}
