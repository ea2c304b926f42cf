"""Slow, obvious twins of the kernels and jobs."""

import itertools
from collections import defaultdict

import numpy as np


def read_sets(path):
    return {name: set(shingles) for name, *shingles in map(str.split, path.read_text().splitlines())}


def jaccard(a, b):
    return len(a & b) / len(a | b) if a and b else 0.0


def similar_pairs(sets, threshold):
    scored = ((a, b, jaccard(sets[a], sets[b])) for a, b in itertools.combinations(sets, 2))
    return [pair for pair in scored if pair[2] >= threshold]


def minhash(shingles, salt, multipliers):
    narrowed = [(shingle * salt % 2**64) >> 32 | 1 for shingle in shingles]
    return [min(multiplier * x % 2**32 for x in narrowed) for multiplier in multipliers]


def squared_distances(rows, centres):
    return np.stack([np.square(rows.astype(float) - centre).sum(axis=1) for centre in centres], axis=1)


def kmeans_cost(rows, centres):
    return squared_distances(rows, centres).min(axis=1).mean()


def partition_cost(points, weights, labels):
    clusters = [(points[labels == label], weights[labels == label]) for label in set(labels)]
    return sum(w @ np.square(x - np.average(x, axis=0, weights=w)).sum(axis=1) for x, w in clusters)


def spherical_cost(points, weights, labels):
    sums = (weights[labels == c] @ points[labels == c] for c in set(labels))
    return 2 * (weights.sum() - sum(map(np.linalg.norm, sums)))


def hartigan_sweep(points, weights, labels, k, cost=partition_cost):
    labels = labels.copy()
    for row in range(len(points)):
        costs = [
            cost(points, weights, np.where(np.arange(len(points)) == row, to, labels)) for to in range(k)
        ]
        labels[row] = np.argmin(costs)
    return labels


def lloyd(rows, centres, steps):
    for _ in range(steps):
        labels = squared_distances(rows, centres).argmin(axis=1)
        centres = np.array([rows[labels == cluster].mean(axis=0) for cluster in range(len(centres))])
    return centres


LOSSES = {
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "squared-hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
    "log": lambda margins: np.logaddexp(0, -margins),
}


def svm_objective(rows, signs, weights, loss, penalty="l2", c=1.0):
    """LIBLINEAR's, with the bias last among the weights."""
    size = np.abs(weights).sum() if penalty == "l1" else weights @ weights / 2
    return size + c * LOSSES[loss](signs * (rows @ weights[:-1] + weights[-1])).sum()


class LinUcb:
    def __init__(self, alpha, dimensions, articles):
        self.alpha = alpha
        self.m = defaultdict(lambda: np.eye(dimensions))
        self.b = defaultdict(lambda: np.zeros(dimensions))

    def score(self, arm, z):
        inverse = np.linalg.inv(self.m[arm])
        return inverse @ self.b[arm] @ z + self.alpha * np.sqrt(z @ inverse @ z)

    def update(self, arm, z, reward):
        self.m[arm] += np.outer(z, z)
        self.b[arm] += reward * z


class Hybrid(LinUcb):
    """Algorithm 2 of Li, Chu, Langford and Schapire, step by step."""

    def __init__(self, alpha, dimensions, articles):
        super().__init__(alpha, dimensions, articles)
        size = dimensions * len(next(iter(articles.values())))
        self.articles, self.a0, self.b0 = articles, np.eye(size), np.zeros(size)
        self.cross = defaultdict(lambda: np.zeros((dimensions, size)))

    def score(self, arm, x):
        z, cross = np.kron(x, self.articles[arm]), self.cross[arm]
        shared, own = np.linalg.inv(self.a0), np.linalg.inv(self.m[arm])
        beta = shared @ self.b0
        theta = own @ (self.b[arm] - cross @ beta)
        s = z @ shared @ z - 2 * z @ shared @ cross.T @ own @ x + x @ own @ x
        s += x @ own @ cross @ shared @ cross.T @ own @ x
        return z @ beta + x @ theta + self.alpha * np.sqrt(s)

    def update(self, arm, x, reward):
        z, cross = np.kron(x, self.articles[arm]), self.cross[arm]
        self.a0 += cross.T @ np.linalg.solve(self.m[arm], cross)
        self.b0 += cross.T @ np.linalg.solve(self.m[arm], self.b[arm])
        super().update(arm, x, reward)
        cross += np.outer(x, z)
        self.a0 += np.outer(z, z) - cross.T @ np.linalg.solve(self.m[arm], cross)
        self.b0 += reward * z - cross.T @ np.linalg.solve(self.m[arm], self.b[arm])


def keepers(sets, threshold, is_transitive=False):
    """For each dropped item, the kept one that replaces it."""
    found = {}
    for name in sets:
        waiting = [] if name in found else [found.setdefault(name, name)]
        while waiting:
            own = sets[waiting.pop()]
            claimed = [
                other for other in sets if other not in found and jaccard(own, sets[other]) >= threshold
            ]
            found |= dict.fromkeys(claimed, name)
            waiting += claimed * is_transitive
    return {name: keeper for name, keeper in found.items() if name != keeper}


def ngrams(units, n):
    return [tuple(units[start : start + n]) for start in range(max(len(units) - n + 1, bool(units)))]
