"""An event's context as a model sees it, and the two loops over contexts that the reward model needs."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.events import EventArrays
from dmtool.kernels.jit import inlined, kernel, u64


class Translation(NamedTuple):
    """How some events' numbers and units become a model's, so that the events need never be rewritten.

    Attributes:
        arms: The model's number for each of the events' arms.
        columns: The model's column for each of the events' features, or -1 for a feature that the model lacks.
        factors: What each of the events' features is multiplied by.
        base_columns: The columns that are not 0 in an empty context: the intercept, and each centred feature.
        base_values: The values of those columns in an empty context.
    """

    arms: Array
    columns: Array
    factors: Array
    base_columns: Array
    base_values: Array


class SparseContext(NamedTuple):
    """Room for one context. `load_context` fills the first entries, and says how many.

    Attributes:
        columns: The model's columns that the context has.
        values: The value in each of those columns.
        places: For each of the model's columns, its place in `columns`. It is never cleared, so an entry counts
            only if `columns` agrees with it.
    """

    columns: Array
    values: Array
    places: Array


def empty_context(dimensions: int) -> SparseContext:
    """Return room for one context of a model with this many columns."""
    return SparseContext(
        columns=np.zeros(dimensions, np.uint64),
        values=np.zeros(dimensions),
        places=np.zeros(dimensions, np.uint64),
    )


@inlined
def load_context(events: EventArrays, event: int, translation: Translation, context: SparseContext) -> int:
    """Fill `context` with one event's features, and return their number. Values for the same column add up."""
    count = len(translation.base_columns)
    for place in range(count):
        column = u64(translation.base_columns[place])
        context.columns[place] = column
        context.values[place] = translation.base_values[place]
        context.places[column] = place

    for at in range(events.feature_offsets[u64(event)], events.feature_offsets[u64(event + 1)]):
        feature = u64(events.features[u64(at)])
        if translation.columns[feature] < 0:
            continue
        column = u64(translation.columns[feature])
        known_place = context.places[column]
        value = events.values[u64(at)] * translation.factors[feature]
        if known_place < u64(count) and context.columns[known_place] == column:
            context.values[known_place] += value
        else:
            context.columns[u64(count)] = column
            context.values[u64(count)] = value
            context.places[column] = count
            count += 1
    return count


@kernel
def add_normal_equations(
    events: EventArrays,
    translation: Translation,
    context: SparseContext,
    models: Array,
    grams: Array,
    moments: Array,
) -> None:
    """For each event, with context x and model m = models[event], add xxᵀ to grams[m] and reward·x to moments[m]."""
    for event in range(len(models)):
        count = load_context(events, event, translation, context)
        model = u64(models[event])
        for i in range(count):
            moments[model, context.columns[i]] += events.rewards[event] * context.values[i]
            for j in range(count):
                grams[model, context.columns[i], context.columns[j]] += context.values[i] * context.values[j]


@kernel
def predict_rewards(
    events: EventArrays, translation: Translation, context: SparseContext, models: Array, weights: Array
) -> Array:
    """Return the dot product of each event's context with `weights[models[event]]`."""
    predictions = np.zeros(len(models))
    for event in range(len(models)):
        count = load_context(events, event, translation, context)
        for i in range(count):
            predictions[event] += weights[u64(models[event]), context.columns[i]] * context.values[i]
    return predictions
