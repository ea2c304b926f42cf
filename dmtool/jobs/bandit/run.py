"""Judges policies on a log of past clicks. This is off-policy evaluation for contextual bandits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.errors import require
from dmtool.io import Reading
from dmtool.jobs.bandit.estimates import LOGGED, UNIFORM, ClickRates, Estimate, negated
from dmtool.jobs.bandit.intervals import Interval
from dmtool.jobs.bandit.logging_policy.propensities import WeightedLog, settle_propensities
from dmtool.jobs.bandit.logs.articles import ArticlesFile
from dmtool.jobs.bandit.logs.encode import encode_log
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.logs.sample import LogSample, draw_sample
from dmtool.jobs.bandit.notes import notes_on_estimates, notes_on_learning, notes_on_log
from dmtool.jobs.bandit.periods import as_costs
from dmtool.jobs.bandit.picks import PickerFactory, ScorablePolicy
from dmtool.jobs.bandit.plan import ReplayPlan, describe_arms, plan_replays
from dmtool.jobs.bandit.policy_spec import PolicySpec
from dmtool.jobs.bandit.python_policy import NO_REWARD
from dmtool.jobs.bandit.replay import Replay, replay_policies
from dmtool.jobs.bandit.reward_model import RewardModel, fit_reward_model
from dmtool.jobs.bandit.scoring import LogScores, PolicyTotals, score_policies
from dmtool.jobs.bandit.settings import Comparison
from dmtool.jobs.bandit.training import CrossValidatedRates, cross_validate, train_on_log


@dataclass(frozen=True)
class Summary:
    """The figures that hold for the whole log.

    Attributes:
        events: The number of events that were used.
        skipped: The number of records that were not.
        articles: The number of arms in the log.
        features: The number of features of a context.
        logging: Where the propensities came from: uniform, propensities or estimated.
        logged_ctr: The mean reward that the logging policy earned.
        baseline: The policy that gains are measured from.
        baseline_ctr: Its mean reward, if the log can tell.
        horizon: The number of visitors that a learner's replay stands for.
        repeats: The number of times that each learner was replayed.
        costs: Whether the log has costs in place of rewards. The rates are then mean costs, and a gain is a saving.
    """

    events: int
    skipped: int
    articles: int
    features: int
    logging: str
    logged_ctr: float
    baseline: str
    baseline_ctr: float | None
    horizon: int
    repeats: int
    costs: bool


@dataclass(frozen=True)
class PolicyResults:
    """All that an evaluation has found. The lists have an entry for each policy, in the order given.

    Attributes:
        summary: The figures of the log.
        estimates: The figures of each policy.
        rates: Their click rates with their covariance, for further comparisons. Unlike the estimates, these are of
            the rewards even in a log of costs.
        periods: Each one's click rate over time; see periods.py.
        notes: What the user should know besides.
        reading: How the log was read.
        policy_file: The first policy after it has learnt from every event, if it was to be saved.
    """

    summary: Summary
    estimates: list[Estimate]
    rates: ClickRates
    periods: list[Array]
    notes: list[str]
    reading: Reading
    policy_file: bytes | None


def evaluate_policies(
    engine: Engine,
    raw_log: Log,
    articles_file: ArticlesFile | None,
    policies: Sequence[PolicySpec],
    comparison: Comparison,
    *,
    judges_trained: bool = True,
    saves_first: bool = False,
) -> PolicyResults:
    """Estimate the click rate that each policy would have had, had it chosen the arms in the log.

    A policy's reward is known only where it picks the arm that was shown, so learners are judged by replay (Li, Chu,
    Langford and Wang, 2011). Where the log is not uniform, matches are weighted by their inverse propensities, and
    rejection sampling lets a learner meet rewards as it would online. The doubly robust estimate is that of Dudík,
    Langford and Li (2011). What a learner would earn after training on the whole log is found by cross-validation.

    Args:
        engine: Runs the passes over the log.
        raw_log: The log as `read_log` returns it.
        articles_file: The arms' features, in place of any that the log gives them.
        policies: The policies, among them any baseline. The first one's settings decide, for all of them, how the
            log is scaled and whether its propensities are used.
        comparison: The baseline and the number of repeats.
        judges_trained: Whether to estimate what the built-in learners would earn once they are trained.
        saves_first: Whether to return the file of the first policy, which must be a built-in one.
    """
    _require_learnable_rewards(raw_log, policies)

    # Turn the columns of the log and of the articles into features.
    log = encode_log(engine, raw_log, kept_apart=_spellings_kept_apart(policies))
    articles = describe_arms(engine.scratch, log, articles_file, policies)

    # Work out how likely the logging policy was to show what it showed.
    sample = draw_sample(engine, log)
    weighted = settle_propensities(
        engine, log, sample, use_propensities=policies[0].settings.use_propensities
    )

    # Replay the learners, each several times.
    plan = plan_replays(weighted, sample, articles, policies, comparison.repeats)
    replays = replay_policies(engine, plan, policies)

    # Weight every event for every policy, learner or not.
    factory = PickerFactory(engine, plan, raw_log, articles_file, is_uniform=weighted.source == "uniform")
    scorable = list(map(factory.prepare, policies, replays))
    reward_model = _fit_reward_model_if_needed(engine, weighted, sample, plan, scorable)
    scores = score_policies(engine, weighted.log, weighted.sampling, scorable, reward_model)

    # Turn the weighted rewards into click rates with intervals.
    rates = _click_rates(weighted, replays, scores)
    baseline = _index_of_baseline(policies, comparison.baseline)
    estimates = _estimates(weighted, plan, policies, baseline, rates, scores)

    # Train the built-in learners, and judge them on events that they did not learn from.
    if judges_trained and any(policy.is_trainable for policy in policies):
        trained_rates = _rates_once_trained(engine, weighted, plan, policies, scorable)
        for index, policy in enumerate(policies):
            if policy.is_trainable:
                estimate = estimates[index].with_figure("trained_ctr", trained_rates.interval(index))
                estimates[index] = estimate.with_figure("trained_gain", trained_rates.gain(index, baseline))

    periods = list(map(_periods, replays, scores.totals))
    if log.has_costs:
        estimates = [estimate.as_costs() for estimate in estimates]
        periods = list(map(as_costs, periods))

    return PolicyResults(
        summary=_summary(weighted, replays, rates, comparison.baseline, rates.interval(baseline)),
        estimates=estimates,
        rates=rates,
        periods=periods,
        notes=[
            *notes_on_log(log, weighted, articles_file),
            *notes_on_learning(plan, policies),
            *notes_on_estimates(estimates, scores.sums.total_weights, policies, weighted.horizon),
        ],
        reading=log.reading,
        policy_file=train_on_log(plan, policies[0].settings).to_bytes() if saves_first else None,
    )


def _require_learnable_rewards(log: Log, policies: Sequence[PolicySpec]) -> None:
    """Refuse to teach a Python file the reward -1, which means no lesson to it. A cost of 1 would become that too."""
    for policy in policies:
        if not (policy.is_python_file and policy.learns):
            continue
        require(
            not log.has_costs,
            f"{policy.name} learns from rewards, and cannot take --cost-column; give it a column such as 1 - cost",
        )
        require(
            not any((chunk.events["rewards"].load() == NO_REWARD).any() for chunk in log.chunks),
            f"the log has rewards of {NO_REWARD}, which {policy.name} would take for nothing to learn; "
            "add a constant to all the rewards, so that none is negative",
        )


def _spellings_kept_apart(policies: Sequence[PolicySpec]) -> set[str]:
    """Return the spellings of categories that a saved policy tells apart, although they would now be merged.

    The policy's picks depend on them, so the models of the propensities and of the rewards must see them too.
    """
    encoders = [policy.saved.schema.context_encoder for policy in policies if policy.saved is not None]
    return {name for encoder in encoders for name in encoder.unmerged_spellings()}


def _fit_reward_model_if_needed(
    engine: Engine,
    weighted: WeightedLog,
    sample: LogSample,
    plan: ReplayPlan,
    policies: Sequence[ScorablePolicy],
) -> RewardModel | None:
    """Fit the doubly robust estimate's model, unless the log is uniform and no policy would gain from it."""
    if weighted.source == "uniform" and not any(policy.picker.wants_reward_model for policy in policies):
        return None
    arm_table = plan.schema.arm_table(plan.log.arms, plan.arm_features)
    is_per_arm = any(policy.picker.knows_arms for policy in policies)
    return fit_reward_model(engine, plan.log, sample, arm_table, is_per_arm=is_per_arm)


def _click_rates(weighted: WeightedLog, replays: Sequence[Sequence[Replay]], scores: LogScores) -> ClickRates:
    return ClickRates(
        scores.sums,
        weighted.census.rewards,
        repeat_rates=[[replay.click_rate for replay in repeats] for repeats in replays],
        unjudged_shares=_unjudged_shares(weighted, scores),
        agreements=[totals.agreement for totals in scores.totals],
    )


def _rates_once_trained(
    engine: Engine,
    weighted: WeightedLog,
    plan: ReplayPlan,
    policies: Sequence[PolicySpec],
    scorable: Sequence[ScorablePolicy],
) -> ClickRates:
    """Score all the policies again, with each built-in learner's held-out picks in place of its replays."""
    held_out_picks = cross_validate(engine, plan, policies)
    once_trained = [held_out_picks.get(index, policy) for index, policy in enumerate(scorable)]
    # A policy that forgets stands for the end of the log, and so must be judged there, along with its baseline.
    half_lives = [policies[index].settings.half_life for index in held_out_picks]
    half_life = min(filter(None, half_lives), default=None)
    scores = score_policies(
        engine, weighted.log, weighted.sampling, once_trained, reward_model=None, half_life=half_life
    )
    unjudged_shares = _unjudged_shares(weighted, scores)
    return CrossValidatedRates(scores.sums, weighted.census.rewards, unjudged_shares, held_out_picks.keys())


def _unjudged_shares(weighted: WeightedLog, scores: LogScores) -> list[float]:
    return [totals.unjudged / weighted.visitors for totals in scores.totals]


def _index_of_baseline(policies: Sequence[PolicySpec], baseline: str) -> int:
    """Return the baseline's index among the rates."""
    index_of = {policy.name: index for index, policy in enumerate(policies)}
    # As a baseline, random stands for the exact mean over each pool, even if a random policy is listed too.
    index_of |= {"logged": LOGGED, "random": UNIFORM}
    return index_of[baseline]


def _estimates(
    weighted: WeightedLog,
    plan: ReplayPlan,
    policies: Sequence[PolicySpec],
    baseline: int,
    rates: ClickRates,
    scores: LogScores,
) -> list[Estimate]:
    """Gather each policy's figures, as far as the log can give them."""
    # Most of a learner's uncertainty is in the luck of its first lessons, which shows only between repeats.
    without_interval = {index for index, policy in enumerate(policies) if policy.learns and plan.repeats == 1}

    estimates = []
    for index, (policy, totals) in enumerate(zip(policies, scores.totals, strict=True)):
        clicks = round(totals.clicks) if weighted.census.rewards.are_whole else totals.clicks
        ctr = rates.interval(index)
        has_interval = index not in without_interval
        has_gain_interval = has_interval and baseline not in without_interval
        estimate = (
            Estimate(policy.name, round(totals.matches), clicks, learns=policy.learns)
            .with_figure("ctr", ctr, has_ends=has_interval)
            .with_figure("lift", rates.lift(index), has_ends=has_interval)
            .with_figure("gain", rates.gain(index, baseline), has_ends=has_gain_interval)
        )
        if ctr is not None:
            estimate = replace(estimate, judged=1 - totals.unjudged / weighted.visitors)
        if ctr is not None and totals.ips_weights:  # These weights are 0 unless a reward model was fitted.
            estimate = replace(
                estimate,
                ips=totals.ips_rewards / weighted.visitors,
                snips=totals.ips_rewards / totals.ips_weights,
                dr=totals.doubly_robust / weighted.visitors,
                ess=float(rates.ess[index]),
            )
        estimates.append(estimate)
    return estimates


def _summary(
    weighted: WeightedLog,
    replays: Sequence[Sequence[Replay]],
    rates: ClickRates,
    baseline: str,
    baseline_rate: Interval | None,
) -> Summary:
    log = weighted.log
    logged_ctr = float(rates.values[LOGGED])
    baseline_ctr = None if baseline_rate is None else baseline_rate.value
    return Summary(
        events=log.n_events,
        skipped=log.skipped,
        articles=len(log.arms),
        features=len(log.features),
        logging=weighted.source,
        logged_ctr=0 - logged_ctr if log.has_costs else logged_ctr,
        baseline=baseline,
        baseline_ctr=negated(baseline_ctr) if log.has_costs else baseline_ctr,
        horizon=weighted.horizon,
        repeats=max(1, *map(len, replays)),
        costs=log.has_costs,
    )


def _periods(replays: Sequence[Replay], totals: PolicyTotals) -> Array:
    """Return a policy's rate over time. A learner's follows the order in which its repeats met the events."""
    if replays:
        return np.sum([replay.periods for replay in replays], axis=0)
    return totals.periods
