"""A built-in policy: what it has learnt, how it plays, and its file."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Self

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.features.scaler import Scaler
from dmtool.io import Strings
from dmtool.jobs.bandit.kernels.contexts import Translation, empty_context
from dmtool.jobs.bandit.kernels.events import EventArrays
from dmtool.jobs.bandit.kernels.play import PlaySettings, RejectionSampling, play, propensities_of
from dmtool.jobs.bandit.kernels.ridge import Ridges
from dmtool.jobs.bandit.kernels.scores import PolicyState, ProjectedModel, ScoreWorkspace
from dmtool.jobs.bandit.logs.log import ArmFeatures
from dmtool.jobs.bandit.policy_schema import PolicySchema
from dmtool.jobs.bandit.scaling import PolicyScaling, shift_and_scale
from dmtool.jobs.bandit.settings import LINEAR_POLICIES, POLICIES, Settings
from dmtool.store import Contents, Kind, SavedModel, open_model

# A linear policy's arms × features² may be this large. Its matrices and their inverses then take 2 GB.
MAX_STATE_VALUES = 125_000_000

# Hybrid's features × arm features may be this large. Each of its updates costs the square of that.
MAX_SHARED_FEATURES = 2048

# A policy's file has these of its `_learnt_arrays`. The inverses and the weights are computed from them on loading.
_SAVED_ARRAYS = (
    "gram",
    "moment",
    "updates",
    "articles",
    "rewards",
    "shared_gram",
    "shared_moment",
    "shared_updates",
)


def _add_neutral_scaling(contents: Contents) -> None:
    """Bring version 1 up to date. It scaled nothing.

    Its required features were those of a context that is a plain list, which are named 1, 2, 3 and so on.
    """
    header = contents.fields
    features = header["features"]
    header["required"] = [name for name in features if name.isdigit()] if header["width"] else []
    header["pool_column"] = None
    scaling = PolicyScaling.textbook(
        len(features), len(header["article_features"]), adds_intercept=header["intercept"]
    )
    header["intercept"] = scaling.has_intercept
    contents.add_arrays(**_scaling_arrays(scaling))


def _add_no_gaps(contents: Contents) -> None:
    """Bring version 2 up to date. It filled no gaps."""
    contents.fields["gaps"] = {}
    contents.fields["article_gaps"] = {}


class Policy(SavedModel):
    """One of the built-in policies, with all that it has learnt.

    Attributes:
        settings: Which policy it is, and how much it explores.
        schema: The names of its arms and features.
        scaling: The units in which it learns.
        state: Its regressions and counts, as the kernels take them.
        events_seen: The number of events that it has met, whether or not it learnt from them.
        epsilon: The share of its picks that are random. A recommender may change it, and that is not saved.
    """

    KIND = Kind("bandit", 3, migrations={1: _add_neutral_scaling, 2: _add_no_gaps})

    def __init__(
        self,
        settings: Settings,
        schema: PolicySchema,
        arm_features: ArmFeatures,
        scaling: PolicyScaling | None = None,
        spare_arms: int = 0,
    ) -> None:
        """Make a policy that knows nothing yet, so that each regression has the identity as its Gram matrix.

        Args:
            settings: Which policy it is.
            schema: The names of its arms and features.
            arm_features: The arms' features, in the log's units. Only hybrid uses them.
            scaling: The units in which it learns. By default they are the log's.
            spare_arms: Room to leave for arms that it does not know; see `number_arms`.
        """
        n_arm_features = len(schema.article_features)
        self.settings = settings
        self.schema = schema
        self.scaling = scaling or PolicyScaling.textbook(
            len(schema.features), n_arm_features, adds_intercept=settings.intercept
        )
        self.events_seen = 0
        # Every policy has an epsilon among its settings, but only egreedy acts on it.
        self.epsilon = settings.epsilon if settings.policy == "egreedy" else 0.0
        self._arm_numbers = {arm: number for number, arm in enumerate(schema.arms)}
        self.state = self._empty_state(len(schema.arms) + spare_arms)
        self._describe_arms(0, schema.arms, arm_features)

    def play(
        self,
        events: EventArrays,
        translation: Translation,
        order: Array,
        ticks: Array,
        mode: int,
        sampling: RejectionSampling,
    ) -> Array:
        """Return the arm chosen at each event of `order`, and learn on the way. See the kernel `play`."""
        return play(
            self.state,
            self._play_settings(),
            sampling,
            mode,
            events.read_only(),
            translation,
            order,
            ticks,
            self._workspace(),
        )

    def propensities(
        self, events: EventArrays, translation: Translation, ticks: Array, chosen: Array
    ) -> Array:
        """Return the probability of each choice that `play` made at these events with these ticks."""
        return propensities_of(
            self.state,
            self._play_settings(),
            events.read_only(),
            translation,
            ticks,
            self._workspace(),
            chosen,
        )

    def next_ticks(self, n_events: int) -> Array:
        """Count some more events as seen, and return the numbers that their random draws follow from."""
        first = self.events_seen
        self.events_seen += n_events
        return np.arange(first, self.events_seen)

    def number_arms(self, arms: Sequence[str], arm_features: ArmFeatures) -> Array:
        """Return the policy's number for each of these arms.

        An unknown arm borrows a spare number until the next call, and scores as one that was never played. So the
        policy must not learn from it.
        """
        n_known = len(self._arm_numbers)
        unknown = [arm for arm in arms if arm not in self._arm_numbers]
        if n_known + len(unknown) > len(self.state.arm_hashes):
            # Twice the room that is needed now makes it rare to have to grow again.
            self.state = self.grown(self.schema, {}, spare_arms=2 * len(unknown)).state
        self._describe_arms(n_known, unknown, arm_features)
        borrowed = {arm: n_known + place for place, arm in enumerate(unknown)}
        return np.array(
            [borrowed[arm] if arm in borrowed else self._arm_numbers[arm] for arm in arms], np.int32
        )

    def grown(self, schema: PolicySchema, arm_features: ArmFeatures, spare_arms: int = 0) -> "Policy":
        """Return a copy with more arms and features, which must follow the known ones in `schema`."""
        scaling = replace(self.scaling, features=self.scaling.features.widened(len(schema.features)))
        larger = Policy(self.settings, schema, arm_features, scaling, spare_arms)
        larger.events_seen = self.events_seen
        targets = larger._learnt_arrays()
        for name, source in self._learnt_arrays().items():
            leading_corner = tuple(slice(size) for size in source.shape)
            targets[name][leading_corner] = source
        return larger

    def to_contents(self) -> Contents:
        header = {
            "policy": self.settings.policy,
            "alpha": self.settings.alpha,
            "epsilon": self.settings.epsilon,
            "intercept": self.scaling.has_intercept,
            "events": self.events_seen,
            **asdict(self.schema),
        }
        if not self.schema.gaps and not self.schema.article_gaps:
            # Without gaps the file is one of version 2, which the previous release can read too.
            del header["gaps"], header["article_gaps"]
            header["format_version"] = 2

        learnt = self._learnt_arrays()
        arrays = {name: learnt[name] for name in _SAVED_ARRAYS}
        # In the file, the shared model is a flat matrix and a vector again, but in the order of the views' axes.
        arrays["shared_gram"] = arrays["shared_gram"].reshape(self.state.shared.gram.shape)
        arrays["shared_moment"] = arrays["shared_moment"].reshape(self.state.shared.moment.shape)
        return Contents(header, arrays | _scaling_arrays(self.scaling))

    @classmethod
    def from_contents(cls, contents: Contents, seed: int = 0, spare_arms: int = 0) -> Self:
        header = contents.fields
        settings = Settings(
            header["policy"], header["alpha"], header["epsilon"], header["intercept"], seed=seed
        )
        schema = PolicySchema(**{field.name: header[field.name] for field in fields(PolicySchema)})
        for fill in (*schema.gaps.values(), *schema.article_gaps.values()):
            if fill is not None and not math.isfinite(fill):
                raise ValueError("it holds a NaN or an infinity")

        def scaler(name: str) -> Scaler:
            shift = contents.arrays[f"{name}_shift"]
            return Scaler(len(shift), shift, contents.arrays[f"{name}_scale"])

        scaling = PolicyScaling(header["intercept"], scaler("features"), scaler("articles"), scaler("reward"))
        policy = cls(settings, schema, {}, scaling, spare_arms)
        policy.events_seen = header["events"]
        learnt = policy._learnt_arrays()
        for name in _SAVED_ARRAYS:
            learnt[name][:] = contents.arrays[name].reshape(learnt[name].shape)
        _solve(policy.state.per_arm)
        _solve(policy.state.shared)
        return policy

    @classmethod
    def load(cls, path: str | os.PathLike[str], seed: int = 0, spare_arms: int = 0) -> Self:
        """Read a saved policy. Its random draws follow from `seed`, and `spare_arms` is as for a new one."""
        with open_model(path, cls.KIND) as contents:
            return cls.from_contents(contents, seed, spare_arms)

    def _empty_state(self, capacity: int) -> PolicyState:
        """Return the state of a policy that has learnt nothing, with room for this many arms."""
        n_arms = len(self.schema.arms)
        # `size` is the number of columns of a regression. A part that this kind of policy does not use gets 0.
        size = self.scaling.dimensions if self.settings.policy in LINEAR_POLICIES else 0
        is_hybrid = self.settings.policy == "hybrid"
        projected_size = size if is_hybrid else 0
        n_arm_features = len(self.schema.article_features) if is_hybrid else 0
        require(
            n_arms * size**2 <= MAX_STATE_VALUES,
            f"{n_arms:,} articles × {size:,}² features are over the limit of {MAX_STATE_VALUES:,}",
        )
        require(
            size * n_arm_features <= MAX_SHARED_FEATURES,
            f"hybrid's {size:,} × {n_arm_features:,} shared features are over the limit of {MAX_SHARED_FEATURES:,}",
        )
        return PolicyState(
            per_arm=_empty_ridges(capacity, size),
            shared=_empty_ridges(1, size * n_arm_features),
            projected=ProjectedModel(
                weights=np.zeros((capacity, projected_size)),
                inverse=np.zeros((capacity, projected_size, projected_size)),
                updates=np.full(capacity, -1),
            ),
            arm_features=np.zeros((capacity, n_arm_features)),
            total_rewards=np.zeros(capacity),
            arm_hashes=np.zeros(capacity, np.uint64),
        )

    def _describe_arms(self, first: int, arms: Sequence[str], arm_features: ArmFeatures) -> None:
        """Give the numbers from `first` on to these arms, by writing their hashes and features into the state."""
        numbers = slice(first, first + len(arms))
        self.state.arm_hashes[numbers] = Strings.of(arms).hashes()
        self.state.projected.updates[numbers] = -1  # This marks the cache as stale for these arms.
        if self.settings.policy == "hybrid":
            scaled = self.scaling.arm_features.apply(self.schema.arm_table(arms, arm_features))
            # An arm that is not described gets zeros after the scaling, and so shares nothing with the others.
            is_described = np.array([arm in arm_features for arm in arms], bool)
            self.state.arm_features[numbers] = scaled * is_described[:, None]

    def _learnt_arrays(self) -> dict[str, Array]:
        """Return writable views of all that was learnt, without the spare arms, by the names that the file uses.

        The shared model has its axes spelled out, with the context's features before the arms'. So each axis of each
        view runs over arms or features, and a smaller policy fits into the leading corner of a larger one.
        """
        state = self.state
        n_arms = len(self.schema.arms)
        views = {name: array[:n_arms] for name, array in state.per_arm._asdict().items()}
        views["articles"] = state.arm_features[:n_arms]
        views["rewards"] = state.total_rewards[:n_arms]

        n_arm_features = state.arm_features.shape[1]
        n_context_columns = state.projected.weights.shape[1]
        shape = (n_arm_features, n_context_columns)
        views["shared_gram"] = state.shared.gram.reshape(*shape, *shape).transpose(1, 0, 3, 2)
        views["shared_inverse"] = state.shared.inverse.reshape(*shape, *shape).transpose(1, 0, 3, 2)
        views["shared_moment"] = state.shared.moment.reshape(shape).T
        views["shared_weights"] = state.shared.weights.reshape(shape).T
        views["shared_updates"] = state.shared.updates
        return views

    def _play_settings(self) -> PlaySettings:
        reward_shift, reward_scale = shift_and_scale(self.scaling.reward)
        return PlaySettings(
            policy=POLICIES.index(self.settings.policy),
            alpha=float(self.settings.alpha),
            epsilon=float(self.epsilon),
            seed=self.settings.seed,
            reward_shift=reward_shift[0],
            reward_factor=1 / reward_scale[0],
        )

    def _workspace(self) -> ScoreWorkspace:
        capacity, size = self.state.per_arm.moment.shape
        return ScoreWorkspace(
            context=empty_context(size),
            cells=np.empty(size * (size + 1) // 2, np.uint64),
            products=np.empty(size**2),
            flat_inverses=self.state.per_arm.inverse.reshape(capacity, size**2),
            dense_context=np.empty(size),
            solved=np.empty(size),
        )


def _empty_ridges(count: int, size: int) -> Ridges:
    identities = np.tile(np.eye(size), (count, 1, 1))
    return Ridges(
        gram=identities,
        moment=np.zeros((count, size)),
        inverse=identities.copy(),
        weights=np.zeros((count, size)),
        updates=np.zeros(count, np.int64),
    )


def _solve(ridges: Ridges) -> None:
    """Compute the inverses and the weights from the Gram matrices and the moments."""
    updated = np.flatnonzero(ridges.updates)
    # Unlike `inv`, this cannot fail on a matrix that rounding has made singular.
    ridges.inverse[updated] = np.linalg.pinv(ridges.gram[updated], rtol=0, hermitian=True)
    ridges.weights[:] = np.einsum("aij,aj->ai", ridges.inverse, ridges.moment)


def _scaling_arrays(scaling: PolicyScaling) -> dict[str, Array]:
    """Return the shifts and scales by the names that the file uses."""
    scalers = {"features": scaling.features, "articles": scaling.arm_features, "reward": scaling.reward}
    arrays = {}
    for name, scaler in scalers.items():
        arrays[f"{name}_shift"], arrays[f"{name}_scale"] = shift_and_scale(scaler)
    return arrays
