"""A log's events as kernels take them, and each event's user as a model sees it."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import inlined, kernel, read_only, u64


class Events(NamedTuple):
    """Event e has the features at offsets[e:e+2], and the arms at pool_offsets[pools[e]:pools[e]+2]."""

    times: Array
    shown: Array
    rewards: Array
    propensities: Array
    pools: Array
    pool_offsets: Array
    pool_arms: Array
    offsets: Array
    features: Array
    values: Array

    def read_only(self) -> "Events":
        return Events(*map(read_only, self))


class Translation(NamedTuple):
    """From the events' own numbers and units to a model's."""

    arms: Array
    columns: Array  # Of each feature, or -1 for one that the model lacks.
    factors: Array  # Of each feature.
    base_columns: Array  # What every user starts from: the intercept, and the shifts of centred features.
    base_values: Array


class User(NamedTuple):
    """Room for one user's sparse features."""

    columns: Array
    values: Array
    places: Array  # Of each column among the `columns`.


def new_user(dimensions: int) -> User:
    return User(np.zeros(dimensions, np.uint64), np.zeros(dimensions), np.zeros(dimensions, np.uint64))


@inlined
def gather(events: Events, event: int, translation: Translation, user: User) -> int:
    """Fills in the event's user, and gives the number of its features. Repeats add up."""
    count = len(translation.base_columns)
    for i in range(count):
        column = u64(translation.base_columns[i])
        user.columns[i], user.values[i], user.places[column] = column, translation.base_values[i], i
    for at in range(events.offsets[u64(event)], events.offsets[u64(event + 1)]):
        feature = u64(events.features[u64(at)])
        if translation.columns[feature] < 0:
            continue
        column = u64(translation.columns[feature])
        place, value = user.places[column], events.values[u64(at)] * translation.factors[feature]
        if place < u64(count) and user.columns[place] == column:
            user.values[place] += value
        else:
            user.columns[u64(count)], user.values[u64(count)], user.places[column] = column, value, count
            count += 1
    return count


@kernel
def add_squares(
    events: Events, translation: Translation, user: User, models: Array, grams: Array, moments: Array
) -> None:
    """Adds each event's xxᵀ and reward·x to those of its model."""
    for event in range(len(models)):
        count, model = gather(events, event, translation, user), u64(models[event])
        for i in range(count):
            moments[model, user.columns[i]] += events.rewards[event] * user.values[i]
            for j in range(count):
                grams[model, user.columns[i], user.columns[j]] += user.values[i] * user.values[j]


@kernel
def predict(events: Events, translation: Translation, user: User, models: Array, weights: Array) -> Array:
    """Each event's x, times the weights of its model."""
    predictions = np.zeros(len(models))
    for event in range(len(models)):
        for i in range(gather(events, event, translation, user)):
            predictions[event] += weights[u64(models[event]), user.columns[i]] * user.values[i]
    return predictions
