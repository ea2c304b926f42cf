"""What an evaluation tells the user beside its figures: what it assumed, and where the log falls short."""

from collections.abc import Iterator, Sequence

from dmtool.engine import Array
from dmtool.errors import Doubt
from dmtool.jobs.bandit.estimates import UNIFORM, Estimate
from dmtool.jobs.bandit.logging_policy.propensities import WeightedLog
from dmtool.jobs.bandit.logs.articles import ArticlesFile
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.plan import ReplayPlan
from dmtool.jobs.bandit.policy_spec import PolicySpec
from dmtool.jobs.bandit.scaling import changed_columns
from dmtool.jobs.bandit.settings import LEARNERS, LINEAR_POLICIES
from dmtool.wording import listed

MAX_LISTED_NAMES = 3

# The thresholds below are rules of thumb for what is worth a note. They change no figure.

# With a shorter horizon a learner has hardly begun, and sums of weights are too noisy to be checked.
SHORT_HORIZON = 200

# A log's arms are *fleeting* if there are more than this many, and the average one is shown less often than this.
# Then only their features can be learnt.
MANY_ARMS = 100
MIN_SHOWINGS_PER_ARM = 20

# If the propensities fit the pools, the weights of random picks add up to about the horizon. These bound the ratio.
MIN_WEIGHT_RATIO = 0.75
MAX_WEIGHT_RATIO = 1.33

# A policy with less than this share of the weight of random picks chooses arms that the log does not show.
MIN_RELATIVE_WEIGHT = 0.7

# A policy gets a note if less than this share of its picks can be judged. A larger one would be printed as 100%.
MAX_NOTED_SHARE = 0.995


def notes_on_log(log: Log, weighted: WeightedLog, articles_file: ArticlesFile | None) -> Iterator[str]:
    """Yield notes on the log as it was read, and on what was assumed of its logging policy in weighting it."""
    yield from log.notes
    if not log.has_pools:
        yield f"The log has no pools, so all {len(log.arms):,} articles are on offer at every event."
    if weighted.source == "uniform":
        yield "The log is taken as uniform: each article in a pool had the same chance."
    if weighted.source == "estimated":
        yield (
            Doubt(
                "The log is not uniform, so its propensities are estimated from its features and order. "
                "If articles were chosen by something that the log lacks, the results are biased."
            )
        )
    if weighted.withheld:
        yield f"No policy is offered an article where the log hardly ever showed it: {_quoted(weighted.withheld)}."
    if articles_file is not None:
        described = set(articles_file.arms)
        missing = [arm for arm in log.arms if arm not in described]
        if missing:
            yield Doubt(
                f"--articles lacks {len(missing):,} of the log's, such as {missing[0]!r}; their features are 0."
            )


def notes_on_learning(plan: ReplayPlan, policies: Sequence[PolicySpec]) -> Iterator[str]:
    """Yield notes on what the learners cannot learn from this log, and on how they depart from the textbook."""
    log = plan.log
    names = {policy.name for policy in policies}
    are_arms_fleeting = len(log.arms) > MANY_ARMS and log.n_events < MIN_SHOWINGS_PER_ARM * len(log.arms)
    has_only_per_arm_models = "hybrid" not in names and not names.isdisjoint(LINEAR_POLICIES)
    if are_arms_fleeting and has_only_per_arm_models and plan.schema.article_features:
        yield (
            Doubt(
                "Each article is shown too few times to be learnt by itself. "
                "--policy hybrid would learn from the articles' features."
            )
        )
    if plan.repeats == 1 and any(policy.learns for policy in policies):
        yield "One replay cannot show how much a learner owes to luck, so its rate has no interval; see --repeats."

    scaling = plan.scaling
    changes = []
    if any(policy.name in LINEAR_POLICIES for policy in policies):
        if scaling.has_intercept and plan.schema.features:
            changes.append("a constant feature is added")
        standardised = changed_columns(scaling.features, plan.schema.features)
        if standardised:
            changes.append(f"{_quoted(standardised)} standardised")
    if any(policy.name in LEARNERS for policy in policies) and changed_columns(scaling.reward, ["reward"]):
        changes.append("rewards are centred and scaled")
    if changes:
        yield f"For learning, {'; '.join(changes)}. --textbook takes the log as it is."


def notes_on_estimates(
    estimates: Sequence[Estimate], total_weights: Array, policies: Sequence[PolicySpec], horizon: int
) -> Iterator[str]:
    """Yield notes on the estimates that the log cannot support. `total_weights` has each policy's sum of weights."""
    is_short = horizon < SHORT_HORIZON
    if is_short and any(policy.name in LEARNERS and policy.learns for policy in policies):
        yield Doubt(f"The log is too small or too uneven to follow a learner past visitor {horizon:,}.")
    for name in dict.fromkeys(estimate.policy for estimate in estimates if estimate.ctr is None):
        yield Doubt(f"{name} never picked the logged article, so its click rate is unknown.")

    random_weight = total_weights[UNIFORM]
    if not is_short and not MIN_WEIGHT_RATIO < random_weight / horizon < MAX_WEIGHT_RATIO:
        yield (
            Doubt(
                f"The weights average {random_weight / horizon:.2f}, not 1, "
                "so the log's propensities do not fit its pools."
            )
        )

    for policy, estimate in enumerate(estimates):
        judged = estimate.judged or 1
        # `judged` counts only the picks that are known to lie outside their pools. If there are none, a small total
        # weight still shows that the policy often picks arms which the log does not show.
        if judged == 1 and not is_short and 0 < total_weights[policy] < MIN_RELATIVE_WEIGHT * random_weight:
            judged = total_weights[policy] / random_weight
        if judged < MAX_NOTED_SHARE:
            yield Doubt(
                f"The log can judge only {judged:.0%} of the picks of {estimate.policy}; its ctr is for those."
            )


def _quoted(names: Sequence[str]) -> str:
    return listed([repr(name) for name in names], MAX_LISTED_NAMES)
