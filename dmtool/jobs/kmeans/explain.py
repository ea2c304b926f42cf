"""What sets each cluster apart: the features whose means there lie furthest from their means over all the rows.

The distance is measured in each feature's standard deviations, so that its unit does not matter.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import width_of
from dmtool.features.standard_scaling import ColumnMoments
from dmtool.features.text.content_words import content_word_matrix
from dmtool.jobs.kmeans.means import ClusterMeans
from dmtool.jobs.kmeans.result import Clusters

# A word sets a cluster apart only if it weighs this many times as much there as in the other rows. In any language,
# that leaves out the words that all texts have.
MIN_WORD_LIFT = 2

# A smaller difference, in standard deviations, is a rounding error.
MIN_DIFFERENCE = 1e-9


@dataclass(frozen=True)
class Trait:
    """A feature that sets a cluster apart.

    Attributes:
        feature: Its name, such as `age` or `plan=pro`, or a word.
        place: Its place among the features, from 0.
        mean: Its mean in the cluster, in the input's own units. That of a category is its share of the rows, and that
            of a word its mean tf-idf.
        overall_mean: Its mean over all the rows.
        difference: How many of its standard deviations the first mean lies above the second.
        is_word: Whether it is a word.
        is_category: Whether it is a category.
    """

    feature: str
    place: int
    mean: float
    overall_mean: float
    difference: float
    is_word: bool
    is_category: bool


@dataclass(frozen=True)
class Profile:
    """A cluster's number, its count of rows, and its traits with the strongest first."""

    cluster: int
    size: int
    traits: list[Trait]


@dataclass(frozen=True)
class _Features:
    """The features by which clusters are described.

    Attributes:
        dataset: The rows in those features.
        first_index: The sparse index of the first.
        names: Each one's name, or None if they go by their indices.
        is_word: A mark for each word.
        is_category: A mark for each category.
    """

    dataset: Dataset
    first_index: int
    names: list[str] | None
    is_word: Array
    is_category: Array

    def name_of(self, place: int) -> str:
        return self.names[place] if self.names else f"column {place + self.first_index}"


def profiles(clusters: Clusters, top: int, cluster_numbers: Array | None = None) -> list[Profile]:
    """Describe the clusters with these `cluster_numbers`, or else all of them, by at most `top` traits each."""
    engine = clusters.engine
    features = _words_of_texts(clusters) if clusters.model.pipeline.embedding else _own_features(clusters)
    dataset = features.dataset
    sizes = clusters.row_counts()
    overall = ColumnMoments.of(engine, dataset, len(features.is_word), features.first_index)
    means = ClusterMeans.of(engine, dataset, features.first_index, clusters.solution.labels, len(sizes))

    found = []
    for cluster in range(len(sizes)) if cluster_numbers is None else cluster_numbers.tolist():
        share = means.weights[cluster] / overall.total_weight
        traits = _traits(features, overall, means[cluster], share, top) if share else []
        found.append(Profile(cluster, int(sizes[cluster]), traits))
    return found


def _traits(features: _Features, overall: ColumnMoments, means: Array, share: float, top: int) -> list[Trait]:
    """Return the strongest traits of a cluster that has these means, and this share of all the rows' weight."""
    overall_means = _without_gaps(features, overall.mean)
    means = _without_gaps(features, means)
    differences = (means - overall_means) / np.where(overall.is_constant, np.inf, overall.spread)
    strengths = np.abs(differences)

    # A cluster is known by the categories and the words that it has, and not by the many that it lacks.
    strengths[features.is_category & (differences < 0)] = 0
    # The other rows' mean is (overall - share · means) / (1 - share). The test is multiplied out.
    lacks_lift = means * (1 - share) < MIN_WORD_LIFT * (overall_means - share * means)
    strengths[features.is_word & lacks_lift] = 0

    candidates = np.flatnonzero(strengths > MIN_DIFFERENCE)
    strongest = candidates[(-strengths[candidates]).argsort(kind="stable")[:top]]
    return [
        Trait(
            features.name_of(place),
            place,
            float(means[place]),
            float(overall_means[place]),
            float(differences[place]),
            bool(features.is_word[place]),
            bool(features.is_category[place]),
        )
        for place in strongest.tolist()
    ]


def _without_gaps(features: _Features, means: Array) -> Array:
    """Take the fills of gaps out of some means, so that each is of the known values alone, or NaN if there are none."""
    encoder = features.dataset.encoder
    if encoder is None or not len(encoder.flagged):
        return means
    gap_shares = means[encoder.number_count : encoder.number_count + len(encoder.flagged)]
    known_shares = np.where(gap_shares < 1 - MIN_DIFFERENCE, 1 - gap_shares, np.nan)
    known = means.copy()
    known[encoder.flagged] = (
        means[encoder.flagged] - gap_shares * encoder.fills[encoder.flagged]
    ) / known_shares
    return known


def _own_features(clusters: Clusters) -> _Features:
    """Return the features as they were read. The words of a lone column of text go without that column's name."""
    dataset = clusters.dataset
    pipeline = clusters.model.pipeline
    first_index = clusters.rows.space.scaler.first_index
    encoder = dataset.encoder
    names = replace(pipeline, roles=pipeline.roles or dataset.roles, encoder=encoder).column_names
    if encoder is None:
        neither = np.zeros(width_of(dataset.matrix, first_index), bool)
        return _Features(dataset, first_index, names, neither, neither)

    is_word = encoder.word_mask()
    is_category = encoder.term_mask() & ~is_word
    if names and len(dataset.texts) == 1:
        names = [name.rpartition(":")[2] if word else name for name, word in zip(names, is_word, strict=True)]
    return _Features(dataset, first_index, names, is_word, is_category)


def _words_of_texts(clusters: Clusters) -> _Features:
    """Return the words of the texts that were embedded, since an embedding's numbers mean nothing to a reader."""
    (texts,) = clusters.dataset.texts
    matrix, words = content_word_matrix(clusters.engine, texts)
    is_word = np.ones(len(words), bool)
    return _Features(replace(clusters.dataset, matrix=matrix), 1, words, is_word, ~is_word)
