"""kmeans beside scikit-learn, faiss and SuperKMeans."""

from functools import partial

import numpy as np

from tests.benchmarks import fashion
from tests.benchmarks.measure import dmtool, generated, peer
from tests.benchmarks.reviews import sentence_embeddings
from tests.generate import write_mixture


def cost(path):
    """Worked out here, in float64, for every program alike."""
    rows, centres = np.load(path, mmap_mode="r"), np.load("centres.npy").astype(float)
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
    return entries(fashion_pixels(), ["hartigan", "lloyd", "minibatch", "coreset"], peers)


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
        *(
            peer(name, f"kmeans_large.py {key} {path} {ks[0]} centres.npy", quality)
            for key, name in peers.items()
        ),
    ]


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
    "kmeans-pixels": partial(with_large_k, fashion_pixels, [3000], SUPERKMEANS),
    "kmeans-narrow": partial(with_large_k, narrow, [20_000, 5000], {"faiss": "faiss, ten passes"}),
    "kmeans-lloyd": by_lloyd,
}
