"""Slow, obvious twins of the kernels and jobs."""

import itertools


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
