"""kmeans beside scikit-learn, faiss and SuperKMeans."""

from functools import partial

import numpy as np

from tests.benchmarks import fashion
from tests.benchmarks.measure import dmtool, generated, peer
from tests.generate import write_mixture


def cost(path):
    """Worked out here, in float64, for every program alike."""
    rows, centres = np.load(path, mmap_mode="r"), np.load("centres.npy").astype(float)
    total = 0.0
    for start in range(0, len(rows), 10_000):
        chunk = rows[start : start + 10_000].astype(float)
        total += (np.square(centres).sum(axis=1) - 2 * chunk @ centres.T).min(axis=1).sum() + np.square(
            chunk
        ).sum()
    return f"cost {total / len(rows):.3f}"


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
        "sklearn": "scikit-learn KMeans",
    }
    return entries(fashion_pixels(), ["hartigan", "lloyd", "minibatch", "coreset"], peers)


def on_mixture():
    return entries(
        mixture(), ["hartigan"], {"faiss-all": "faiss, all rows", "faiss": "faiss, defaults (a sample)"}
    )


CASES = {"kmeans-fashion": on_fashion, "kmeans-full": on_mixture}
