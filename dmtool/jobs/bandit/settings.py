"""What the user may choose. This module imports nothing heavy, since --help loads it."""

import math
import os
from dataclasses import dataclass
from typing import Annotated, Literal

from dmtool.errors import name_arguments, require
from dmtool.options import Flag, Seed, validate

# The built-in policies. The kernels know each one by its place here.
POLICIES = ("linucb", "hybrid", "lints", "ucb1", "egreedy", "random")
LINEAR_POLICIES = ("linucb", "hybrid", "lints")
LEARNERS = (*LINEAR_POLICIES, "ucb1", "egreedy")

# A policy can be a column of the log, with its choices or with its probabilities of picking the shown arm.
CHOICE_PREFIX = "column:"
PROBABILITY_PREFIX = "probability:"

# In place of a column of times, this keeps the events in the order of the files.
FILE_ORDER = "none"

# In place of a column of ids, this says that no column names the events, so that every row is a new one.
NO_ID_COLUMN = "none"

PolicyKind = Literal["learner", "random", "python_file", "saved", "choice_column", "probability_column"]
MissingFeedback = Literal["zero", "skip"]
SimulatedLayout = Literal["course", "r6a", "csv", "jsonl", "vw"]

# Messages name flags, and a caller of the API is told these arguments in their place.
name_arguments(
    {f"--{role}-column": f"Fields.{role}" for role in ("action", "reward", "cost", "propensity", "pool")}
    | {"--estimate-propensities": "Fields.estimates_propensities"}
)


@dataclass(frozen=True)
class Settings:
    """One policy, and how a log is scaled and weighted for it.

    `policy` is the name of a built-in policy, the path of a Python file or of a saved policy, column:NAME, or
    probability:NAME.
    """

    policy: str = "linucb"
    alpha: Annotated[float, Flag("How much linucb, hybrid and lints explore.", "X")] = 0.2
    epsilon: Annotated[float, Flag("How often egreedy explores.", "X")] = 0.1
    intercept: Annotated[bool, Flag("Add a constant feature, even if the log needs none.")] = False
    textbook: Annotated[
        bool, Flag("Learn from rewards and features as they are: no scaling or added constant.")
    ] = False
    use_propensities: Annotated[
        bool,
        Flag(
            "Correct for how the log chose its articles. Else it is taken as uniform.",
            names=("--propensities/--no-propensities",),
        ),
    ] = True
    seed: Seed = 0
    half_life: Annotated[
        float | None, Flag("Forget: an event counts half after so many more. Default: never.", "EVENTS")
    ] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "policy", policy_name(self.policy))
        if self.kind == "saved":
            require(
                self.policy.endswith(".npz") or os.path.exists(self.policy),
                f"--policy {self.policy!r}: expected {', '.join(POLICIES)}, a .py or .npz file, or column:NAME",
            )
        if self.kind == "python_file":
            require("://" not in self.policy, f"--policy {self.policy}: a policy must be a local file")
        validate(self)
        require(0 <= self.alpha < 1e100, "--alpha must be a number, at least 0")
        require(0 <= self.epsilon <= 1, "--epsilon must be from 0 to 1")
        if self.half_life is not None:
            require(self.half_life >= 1, "--half-life must be at least 1 event, or inf to forget nothing")
            object.__setattr__(
                self, "half_life", None if self.half_life == math.inf else float(self.half_life)
            )

    @property
    def kind(self) -> PolicyKind:
        """Which kind of policy the name stands for. A name that is nothing else is the path of a saved policy."""
        if self.policy in LEARNERS:
            return "learner"
        if self.policy == "random":
            return "random"
        if self.policy.startswith(CHOICE_PREFIX):
            return "choice_column"
        if self.policy.startswith(PROBABILITY_PREFIX):
            return "probability_column"
        if self.policy.endswith(".py"):
            return "python_file"
        return "saved"


@dataclass(frozen=True)
class Comparison:
    """How policies are compared. The `baseline` that gains are measured from is logged, random or any policy."""

    baseline: str = "logged"
    repeats: Annotated[
        int | None, Flag("Replays of a learner, each from other events. Default: 8 to 32.", "N")
    ] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "baseline", policy_name(self.baseline))
        require(self.repeats is None or 1 <= self.repeats <= 1000, "--repeats must be from 1 to 1,000")


def policy_name(text: str | os.PathLike[str]) -> str:
    """Return a policy's name without surrounding spaces, and in lower case if it is a built-in name."""
    name = os.fspath(text).strip()
    if name.lower() in (*POLICIES, "logged"):
        return name.lower()
    return name


@dataclass(frozen=True)
class Fields:
    """The columns of a log, where they do not have the usual names, and what it means if feedback is missing."""

    action: Annotated[
        str | None,
        Flag(
            "The column of the article that was shown. Default: action, item_id, ...",
            "COLUMN",
            ("--action-column",),
        ),
    ] = None
    reward: Annotated[
        str | None,
        Flag("The column of the reward. Default: reward or click.", "COLUMN", ("--reward-column",)),
    ] = None
    propensity: Annotated[
        str | None,
        Flag(
            "The column of the chance that the article had of being shown.",
            "COLUMN",
            ("--propensity-column",),
        ),
    ] = None
    pool: Annotated[
        str | None,
        Flag(
            "The column that lists the articles on offer. Default: pool, or all.",
            "COLUMN",
            ("--pool-column",),
        ),
    ] = None
    features: Annotated[
        str | None, Flag("The feature columns. Default: all others but ids.", "LIST", ("--columns",))
    ] = None
    categorical: Annotated[str | None, Flag("Columns whose numbers are categories.", "LIST")] = None
    user_features: Annotated[int, Flag("The number of features in the course's layout.", "N")] = 6
    missing_feedback: Annotated[
        MissingFeedback, Flag("A served request without feedback has a reward of zero, or is skipped.")
    ] = "zero"
    time: Annotated[
        str | None,
        Flag(
            "The column that orders the events, or none. Default: timestamp, time, ...",
            "COLUMN",
            ("--time-column",),
        ),
    ] = None
    cost: Annotated[
        str | None,
        Flag("The column of a cost to minimise, in place of a reward.", "COLUMN", ("--cost-column",)),
    ] = None
    estimates_propensities: Annotated[
        bool,
        Flag(
            "Estimate the propensities from the log, even if it has some.", names=("--estimate-propensities",)
        ),
    ] = False
    id_column: Annotated[
        str | None,
        Flag(
            "The column that names each event, or none if the ids are visitors'. Default: event_id, id, ...",
            "COLUMN",
        ),
    ] = None

    def __post_init__(self) -> None:
        require(not (self.reward and self.cost), "give either --reward-column or --cost-column")
        validate(self)


@dataclass(frozen=True)
class World:
    """The size and the nature of a simulated site, and how many events of it are logged."""

    events: int = 100_000
    pool: Annotated[int, Flag("Articles on offer at a time.", "N")] = 20
    user_features: Annotated[int, Flag("Features of a user, and of an article.", "N")] = 6
    lifetime: Annotated[int, Flag("Events for which an article stays in the pool.", "N")] = 50_000
    shared: Annotated[float, Flag("How much of an article's appeal its features explain, 0 to 1.", "X")] = 0.5
    skew: Annotated[float, Flag("How far logging is from uniform.", "X")] = 0.0
    seed: Seed = 0

    def __post_init__(self) -> None:
        require(1 <= self.events <= 10**11, "--events must be from 1 to 100,000,000,000")
        require(1 <= self.pool <= 1000, "--pool must be from 1 to 1,000")
        require(2 <= self.user_features <= 200, "--user-features must be from 2 to 200")
        require(
            self.lifetime >= 1 and self.articles <= 1_000_000,
            "--lifetime is so short that it needs over 1,000,000 articles",
        )
        require(0 <= self.shared <= 1, "--shared must be from 0 to 1")
        require(0 <= self.skew <= 10, "--skew must be from 0 to 10")

    @property
    def articles(self) -> int:
        """The number of articles that are ever on offer: the first pool, and those that replace them."""
        return self.pool + self.events * self.pool // self.lifetime
