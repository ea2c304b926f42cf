"""Parses the features of Vowpal Wabbit's text, which are what follows a line's first bar."""

import math
from collections.abc import Sequence

import numpy as np

from dmtool.engine import SparseRows
from dmtool.io import Numbering, Strings
from dmtool.jobs.bandit.kernels.vw_words import add_up_repeats, find_words
from dmtool.jobs.bandit.logs.encoder import category_feature
from dmtool.kernels.hashing import factorise


def parse_features(texts: Strings) -> tuple[SparseRows, list[str]]:
    """Return a row of features for each text, and the name `namespace^feature` that each column has.

    A namespace may have a factor, as in `|user:2`. A word in place of a value, as in `city:paris`, is a category.
    """
    words = find_words(*texts.spans)
    first_words, codes = factorise(words.keys)
    namespaces = Strings(texts.data, *words.namespaces[:, first_words]).tolist()
    stems = Strings(texts.data, *words.stems[:, first_words]).tolist()
    meanings = list(map(_name_and_factor, namespaces, stems))

    names = Numbering()
    features = names.of(name for name, _ in meanings)[codes]
    # A value that overflows becomes infinite, and is refused later like any other such value.
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.array([factor for _, factor in meanings], float)[codes] * words.numbers
    offsets = words.offsets
    add_up_repeats(offsets, features, values, len(names))
    return SparseRows(values[: offsets[-1]], features[: offsets[-1]], offsets), list(names)


def features_by_name(texts: Sequence[str]) -> list[dict[str, float]]:
    """Do as `parse_features`, but return each text's features as a dict."""
    rows, names = parse_features(Strings.of(texts))
    features: list[dict[str, float]] = [{} for _ in texts]
    entries = zip(rows.row_of_each_value().tolist(), rows.indices.tolist(), rows.values.tolist(), strict=True)
    for row, feature, value in entries:
        features[row][names[feature]] = value
    return features


def number_or_nan(text: str) -> float:
    """Return the number that a text spells, or NaN if it spells none."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def _name_and_factor(namespace: str, stem: str) -> tuple[str, float]:
    """Return the name of a word's feature, and what to multiply the word's number by."""
    prefix = ""
    factor = 1.0
    if namespace:
        namespace_name, colon, spelled_factor = namespace.partition(":")
        prefix = f"{namespace_name}^"
        if colon:
            factor = number_or_nan(spelled_factor)

    name, colon, spelled_value = stem.partition(":")
    if not colon:
        return prefix + name, factor
    # The kernel leaves a number in the stem if it is unsure of it, as it is of `inf`.
    try:
        return prefix + name, factor * float(spelled_value)
    except ValueError:
        return prefix + category_feature(name, spelled_value), factor
