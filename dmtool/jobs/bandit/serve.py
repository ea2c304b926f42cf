"""A saved policy at work: it answers requests, and learns from feedback."""

from typing import Any

import numpy as np

from dmtool.errors import require
from dmtool.formats.logs.events import EventList
from dmtool.formats.logs.fields import Fields
from dmtool.formats.logs.read import Log, with_all_arms
from dmtool.formats.logs.records import RecordReader, arm_name
from dmtool.jobs.bandit.policy import Articles, Policy
from dmtool.kernels.policies import CHOOSE, LEARN


class Recommender:
    def __init__(self, policy: Policy, articles: Articles) -> None:
        self._articles, self._known = articles, len(policy.vocabulary.arms)
        self._policy = policy
        self._arms = {arm: number for number, arm in enumerate(policy.vocabulary.arms)}
        self._features = {name: number for number, name in enumerate(policy.vocabulary.features)}
        self._columns = {name.partition("=")[0] for name in self._features}
        self._reader = RecordReader(Fields(known_features=policy.vocabulary.features), needed=())
        self._reader.width = policy.vocabulary.width

    def recommend(self, request: dict[str, Any]) -> Any:
        """The article, as the request spells it. Raises a ValueError for a bad request."""
        listed = EventList()
        self._reader.add(listed, 0, request)
        events = listed.arrays()[0]
        if self._features and self._columns.isdisjoint(name.partition("=")[0] for name in listed.features):
            raise ValueError(
                f"the request has none of the policy's features, such as {next(iter(self._features))!r}"
            )
        self._admit([arm for arm in listed.arms if arm not in self._arms])
        feature_of = np.array([self._features.get(name, -1) for name in listed.features], np.int32)
        is_known = feature_of[events.features] >= 0  # Nothing was ever learnt of the others.
        events = events._replace(
            offsets=np.array([0, is_known.sum()]),
            features=events.features[is_known],
            values=events.values[is_known],
        )
        arm_of = np.array([self._arms[arm] for arm in listed.arms], np.int32)
        if events.pools[0] < 0:
            events, arm_of = with_all_arms(events, arm_of, self._known)
        name = self._policy.vocabulary.arms[self._policy.play(events, arm_of, feature_of, CHOOSE)[0]]
        roles = self._reader.roles(request)
        pool = request[roles.names[roles.parts["pool"]]] if "pool" in roles.parts else None
        return next(id for id in pool if arm_name(id) == name) if isinstance(pool, list) else name

    def _admit(self, arms: list[str]) -> None:
        """An article that the policy has never seen starts fresh."""
        if arms:
            known = self._policy.vocabulary
            self._arms |= {arm: len(known.arms) + place for place, arm in enumerate(arms)}
            self._policy = self._policy.grown([*known.arms, *arms], known.features, self._articles)


def update(policy: Policy, feedback: Log, articles: Articles) -> Policy:
    """Every event teaches. `feedback` must number its arms and features as the policy does."""
    known = policy.vocabulary
    require(
        None in (known.width, feedback.width) or known.width == feedback.width,
        f"the feedback has {feedback.width} user features, but the policy has {known.width}",
    )
    shares_features = any((feature_of < len(known.features)).any() for *_, feature_of in feedback)
    require(
        shares_features or not known.features,
        f"the feedback has none of the policy's features, such as {next(iter(known.features), '')!r}",
    )
    policy = policy.grown(feedback.arms, feedback.features, {**feedback.articles, **articles})
    for _, events, arm_of, feature_of in feedback:
        policy.play(events, arm_of, feature_of, LEARN)
    return policy
