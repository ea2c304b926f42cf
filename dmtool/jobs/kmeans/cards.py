"""The cards that open a report: each cluster's size, its traits and a few typical rows."""

import math
from collections.abc import Sequence

import numpy as np

from dmtool.engine import Array, SparseRows
from dmtool.features.dataset import Dataset
from dmtool.jobs.kmeans.explain import Profile, Trait
from dmtool.jobs.kmeans.result import Clusters
from dmtool.report import Card
from dmtool.wording import counted

# A card shows at most this many words, and this many other traits.
SHOWN_WORDS = 8
SHOWN_TRAITS = 5
# A trait that is weaker than this share of the cluster's strongest would only distract from that one.
MIN_STRENGTH_SHARE = 0.25

TYPICAL_ROWS = 3
# The typical rows are the first distinct ones among this many nearest the centre.
NEAREST_ROWS = 30
# A typical text is cut after this many characters.
SHOWN_CHARACTERS = 160


def shown_traits(profile: Profile) -> list[Trait]:
    """Return what a cluster's card has room for: its other traits and then its words, each with the strongest first."""
    words = [trait for trait in profile.traits if trait.is_word]
    others = [trait for trait in profile.traits if not trait.is_word]
    least = MIN_STRENGTH_SHARE * max((abs(trait.difference) for trait in others), default=0)
    return [trait for trait in others if abs(trait.difference) >= least][:SHOWN_TRAITS] + words[:SHOWN_WORDS]


def card_of(clusters: Clusters, profile: Profile, colour: str) -> Card:
    """Return a cluster's card."""
    traits = shown_traits(profile)
    measures = [trait for trait in traits if not trait.is_word]
    share = profile.size / len(clusters.dataset.matrix)
    return Card(
        title=f"Cluster {profile.cluster}",
        subtitle=f"{counted(profile.size, 'row')}, {share:.1%}",
        colour=colour,
        lead=", ".join(trait.feature for trait in traits if trait.is_word),
        header=["", "here", "overall"],
        rows=[
            [trait.feature, _spelled(trait.mean, trait), _spelled(trait.overall_mean, trait)]
            for trait in measures
        ],
        examples=_typical_rows(clusters, profile.cluster, measures),
    )


def _typical_rows(clusters: Clusters, cluster: int, measures: Sequence[Trait]) -> list[str]:
    """Describe the rows nearest a centre, each by its name, any text, and its values of the card's measures."""
    dataset = clusters.dataset
    rows = _nearest_members(clusters, cluster)
    if not len(rows):
        return []
    values = _values_at(
        dataset, rows, [trait.place for trait in measures], clusters.rows.space.scaler.first_index
    )
    ids = dataset.row_names(rows).tolist()

    texts = dataset.texts_of(rows)

    seen = set()
    examples = []
    for place, row_id in enumerate(ids):
        parts = [_start_of(column[place]) for column in texts]
        parts += map(_describe_value, values[place], measures)
        description = " · ".join(parts)
        # Copies of a text would say nothing new, but rows with the same traits are still different rows.
        if not texts or description not in seen:
            seen.add(description)
            name = f"Row {row_id}" if dataset.ids is None else row_id
            examples.append(f"{name}: {description}" if description else name)
    return examples[:TYPICAL_ROWS]


def _nearest_members(clusters: Clusters, cluster: int) -> Array:
    """Return the positions of a cluster's rows nearest its centre, nearest first, but none of the weight 0."""
    members = np.flatnonzero(clusters.solution.labels.load() == cluster)
    if (weights := clusters.rows.points.weights) is not None:
        members = members[weights.load()[members] > 0]
    distances = clusters.solution.distances.load()[members]
    return members[distances.argsort(kind="stable")[:NEAREST_ROWS]]


def _values_at(dataset: Dataset, rows: Array, places: list[int], first_index: int) -> Array:
    """Return the values of some rows in the features at some places."""
    taken = dataset.matrix.take(rows)
    if not isinstance(taken, SparseRows):
        return taken[:, places]
    values = np.zeros((len(rows), len(places)))
    for column, place in enumerate(places):
        is_wanted = taken.indices == place + first_index
        values[taken.row_of_each_value()[is_wanted], column] = taken.values[is_wanted]
    return values


def _describe_value(value: float, trait: Trait) -> str:
    if trait.is_category:
        return trait.feature if value else f"not {trait.feature}"
    return _spelled(value, trait)


def _start_of(whole: str) -> str:
    """Return the start of a text, on one line."""
    text = " ".join(whole.split(maxsplit=SHOWN_CHARACTERS))
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"


def _spelled(value: float, trait: Trait) -> str:
    """Spell a value of a trait with enough decimals to show two digits of the gap between its means."""
    gap = abs(trait.mean - trait.overall_mean)
    decimals = max(1 - math.floor(math.log10(gap)), 0)
    return f"{value:,.{0 if value % 1 == 0 else decimals}f}"
