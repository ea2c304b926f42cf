from dataclasses import replace

import numpy as np
import pytest

from dmtool.io.output import whole_file
from dmtool.jobs.bandit.estimates import ClickRates, WeightedSums
from dmtool.jobs.bandit.kernels.play import ACCEPT_ALL, CHOOSE, FIND_MATCHES, TAKE_SHOWN
from dmtool.jobs.bandit.logging_policy.census import RewardStatistics
from dmtool.jobs.bandit.logs.articles import read_articles
from dmtool.jobs.bandit.logs.events import make_events
from dmtool.jobs.bandit.logs.log import LogChunk
from dmtool.jobs.bandit.logs.read import LogLayout, read_log
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.policy_schema import PolicySchema, common_features
from dmtool.jobs.bandit.policy_spec import PolicySpec
from dmtool.jobs.bandit.run import evaluate_policies
from dmtool.jobs.bandit.schedule import rotated_order
from dmtool.jobs.bandit.settings import POLICIES, Comparison, Fields, Settings, World
from dmtool.jobs.bandit.simulate import write_site_log
from dmtool.jobs.bandit.site import Site
from dmtool.jobs.bandit.tune import rank_trials, settings_to_try
from dmtool.options import Options
from tests import naive


def play(policy, chunk, mode):
    translation = policy.scaling.translation(chunk.log_arms, chunk.log_features)
    order = np.arange(len(chunk))
    return policy.play(chunk.events, translation, order, policy.next_ticks(len(chunk)), mode, ACCEPT_ALL)


@pytest.fixture
def simulated(inline, tmp_path):
    """Writes a site's log and articles, and gives the log, the articles' features and the true rates."""

    def simulated(layout="course", **world):
        site = Site.of(World(**world))
        with whole_file(tmp_path / "log") as output:
            summary = write_site_log(inline, site, layout, output)
        (tmp_path / "articles").write_text(site.articles_file())
        fields = Fields(user_features=site.world.user_features)
        log = read_log(inline, [str(tmp_path / "log")], Options(), LogLayout(fields))
        articles = read_articles(inline, str(tmp_path / "articles"), Options())
        return log, articles.encode(inline.scratch).features, summary

    return simulated


@pytest.fixture
def replay(inline, tmp_path):
    """Judges policies on a log from `simulated`, with its articles."""

    def replay(log, policies, repeats):
        articles = read_articles(inline, str(tmp_path / "articles"), Options())
        specs = [PolicySpec.load(settings) for settings in policies]
        return evaluate_policies(inline, log, articles, specs, Comparison(repeats=repeats))

    return replay


def choices(log, articles, mode, **settings):
    schema = PolicySchema(log.arms, log.features, common_features(articles), None)
    policy = Policy(Settings(**settings), schema, articles)
    return [log.arms[arm] for chunk in log for arm in play(policy, chunk, mode)]


def dense_events(users, shown, rewards, arms):
    count, width = users.shape
    unknown = np.full(count, np.nan)
    return make_events(
        times=unknown,
        shown=shown,
        rewards=rewards,
        propensities=unknown,
        pool_codes=np.zeros(count),
        pool_offsets=[0, arms],
        pool_arms=np.arange(arms),
        feature_offsets=np.arange(count + 1) * width,
        features=np.tile(np.arange(width), count),
        values=users.reshape(-1),
    )


@pytest.mark.parametrize(("name", "twin"), [("linucb", naive.LinUcb), ("hybrid", naive.Hybrid)])
def test_choices_are_those_of_the_formulas(simulated, tmp_path, name, twin):
    log, articles, _ = simulated(events=3000, pool=4, lifetime=500, user_features=4)
    reference = twin(0.3, 4, {arm: list(features.values()) for arm, features in articles.items()})
    lines, ties = (tmp_path / "log").read_text().splitlines(), 0
    for line, chosen in zip(lines, choices(log, articles, CHOOSE, policy=name, alpha=0.3), strict=True):
        _, *user, shown, click = (words := line.split())[:7]
        scores = {arm: reference.score(arm, np.array(user, float)) for arm in words[7:]}
        best = [arm for arm, score in scores.items() if score > max(scores.values()) - 1e-10]
        assert chosen in best
        ties += len(best) > 1
        if chosen == shown:
            reference.update(shown, np.array(user, float), int(click))
    assert ties < 100


@pytest.mark.parametrize("policy", POLICIES)
def test_stopping_at_the_first_better_arm_finds_the_same_matches(simulated, tmp_path, policy):
    log, articles, _ = simulated(events=5000, pool=5, lifetime=400)
    shown = np.array([line.split()[7] for line in (tmp_path / "log").read_text().splitlines()])
    quick, full = (shown == choices(log, articles, mode, policy=policy) for mode in (FIND_MATCHES, CHOOSE))
    assert np.array_equal(quick, full) and 900 < full.sum() < 1100


def test_ties_break_evenly_and_by_the_seed(simulated):
    log, articles, _ = simulated(events=8000, pool=4, lifetime=10**9)
    first, again, other = (choices(log, articles, CHOOSE, policy="random", seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert np.unique(first, return_counts=True)[1] == pytest.approx([2000] * 4, rel=0.07)


def test_inverses_stay_accurate_over_ten_million_updates():
    rng = np.random.default_rng(0)
    # Collinear, as Yahoo's are.
    users = np.c_[rng.dirichlet(np.ones(3), 500_000), np.ones(500_000)] * [
        1,
        1,
        100,
        1,
    ]
    events = dense_events(users, np.zeros(len(users)), rng.random(len(users)) < 0.05, 1)
    policy = Policy(Settings(), PolicySchema(["a"], list("1234"), [], None), {})
    for _ in range(20):
        play(policy, LogChunk(0, events, np.zeros(1, np.int32), np.arange(4, dtype=np.int32)), TAKE_SHOWN)
    gram = np.eye(4) + 20 * users.T @ users
    assert policy.state.per_arm.inverse[0] == pytest.approx(np.linalg.inv(gram), rel=1e-4)
    assert users[:99] @ policy.state.per_arm.weights[0] == pytest.approx(
        users[:99] @ np.linalg.solve(gram, 20 * events.rewards @ users), rel=1e-5
    )


@pytest.mark.slow
def test_hybrid_wins_where_effects_are_shared_and_articles_short_lived(replay, simulated):
    log, *_ = simulated(events=300_000, pool=10, lifetime=200, shared=1)
    linucb, hybrid = replay(log, [Settings("linucb"), Settings("hybrid")], 4).estimates
    assert hybrid.ctr_low > linucb.ctr_high


@pytest.mark.slow
def test_every_learner_beats_random_and_none_the_best_policy(replay, simulated):
    log, _, truth = simulated(events=400_000, pool=5, lifetime=10**9, shared=0)
    *learners, random = replay(log, list(map(Settings, POLICIES)), 4).estimates
    assert random.ctr_low < truth.random_ctr < random.ctr_high
    assert all(truth.random_ctr < each.ctr and each.ctr_low < truth.best_ctr for each in learners)
    assert learners[0].lift == pytest.approx(learners[0].ctr / truth.random_ctr, rel=0.02)


@pytest.mark.parametrize("pick", [np.argmax, np.argmin])
@pytest.mark.parametrize("skew", [0, 1, 2])
@pytest.mark.slow
def test_the_interval_covers_a_fixed_policy_95_times_in_100(skew, pick):
    site, covered, estimates = Site.of(World(pool=8, lifetime=10**15, skew=skew)), 0, []
    truth = np.take_along_axis(
        rates := site.visits(range(200_000)).rates, pick(rates, axis=1)[:, None], 1
    ).mean()
    for trial in range(500):
        batch = site.visits(range(10**6 + trial * 5000, 10**6 + (trial + 1) * 5000))
        weights = (pick(batch.rates, axis=1) == batch.shown) / batch.propensities
        sums = WeightedSums.of(weights[None], batch.clicks.astype(float))
        estimates.append(
            found := ClickRates(sums, RewardStatistics.of(np.array([0.0, 1.0])), [[]]).interval(0)
        )
        covered += found.low <= truth <= found.high
    assert 0.92 <= covered / 500 <= 0.98
    assert np.mean([found.value for found in estimates]) == pytest.approx(truth, rel=0.04)


@pytest.mark.parametrize("window", [1, 7, 700, 3000])
def test_a_repeat_meets_each_event_once_and_within_its_window(simulated, small_splits, window):
    log, *_ = simulated(events=300, pool=2)
    for turn in (0, 0.3, 0.9):
        order = np.concatenate(
            [log.chunks[chunk].first_event + places for chunk, places in rotated_order(log, window, turn)]
        )
        assert sorted(order) == list(range(300)) and np.array_equal(order // window, np.arange(300) // window)
        assert order[0] == int(turn * min(window, 300))


def test_tuning_tells_apart_what_a_large_log_can(replay, simulated):
    log, *_ = simulated(events=200_000, pool=5, lifetime=10**9, shared=0)
    tried = settings_to_try(Settings(), [0.5, 0.55, 1000])
    tuning = rank_trials(replay(log, tried, 4), tried)
    assert sorted(trial.verdict for trial in tuning.trials) == ["best", "tied", "worse"]
    assert tuning.choice.decisive and tuning.choice.best_alpha < 1


def test_a_saved_policy_goes_on_as_the_original_would(inline, simulated, tmp_path):
    log, articles, _ = simulated(events=4000, pool=4, lifetime=900)
    (chunk,) = log
    policy = Policy(
        Settings("hybrid"), PolicySchema(log.arms, log.features, common_features(articles), 6), articles
    )
    play(policy, chunk, CHOOSE)
    (tmp_path / "model").write_bytes(policy.to_bytes())
    larger = replace(policy.schema, arms=[*log.arms, "new"], features=[*log.features, "7"])
    loaded = Policy.load(tmp_path / "model").grown(larger, {})
    assert np.array_equal(play(loaded, chunk, CHOOSE), play(policy, chunk, CHOOSE))


def test_hybrid_takes_articles_of_sparse_features(simulated, tmp_path):
    log, articles, _ = simulated(events=1500, pool=4, lifetime=500, user_features=3)
    articles = {arm: {str(n): float(n == int(arm) % 3) for n in range(3)} for arm in articles}
    reference = naive.Hybrid(0.3, 3, {arm: list(features.values()) for arm, features in articles.items()})
    lines = (tmp_path / "log").read_text().splitlines()
    for line, chosen in zip(lines, choices(log, articles, CHOOSE, policy="hybrid", alpha=0.3), strict=True):
        user, (shown, click, *pool) = np.array(line.split()[1:4], float), line.split()[4:]
        assert reference.score(chosen, user) == pytest.approx(max(reference.score(arm, user) for arm in pool))
        if chosen == shown:
            reference.update(shown, user, int(click))
