"""Replay on logs that are not plain, against true values."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom

from dmtool.api import InputError, Options, bandit
from dmtool.api.bandit import Settings
from dmtool.jobs.bandit.policy import Policy
from tests.clicks import KINDS, Site, calibration

ALONE = Options(workers=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judge(columns, *policies, **options):
    settings = [each if isinstance(each, Settings) else Settings(each) for each in policies or ["linucb"]]
    return bandit.compare(pa.table(columns), settings, ALONE, **options)


def clicks(rng, rates):
    return (rng.random(len(rates)) < rates).astype(int)


def covers(estimate, truth, figure="ctr"):
    return getattr(estimate, f"{figure}_low") <= truth <= getattr(estimate, f"{figure}_high")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_estimates_stand_for_the_policy_run_online(kind):
    # True 95% intervals cover fewer than this many logs once in a thousand tries. The bound is 179 of 200, which
    # intervals that cover 85% of the time reach in only 4% of the tries.
    logs = 200
    fewest_covered = binom.ppf(0.001, logs, 0.95)
    for bias, coverage in calibration(Site(kind), logs=logs, events=4000, repeats=8).values():
        assert bias == pytest.approx(1, abs=0.05) and round(coverage * logs) >= fewest_covered


def test_tune_seldom_tells_equal_alphas_apart():
    logs, alphas = (Site("uniform").log(seed, 4000) for seed in range(20)), [0.2, 0.201, 0.202, 0.203]
    assert sum(bandit.tune(log, alphas, options=ALONE, repeats=8).choice.decisive for log in logs) <= 1


def test_a_uniform_log_is_taken_as_one_and_a_targeted_one_is_not(rng):
    assert {judge(Site("uniform").log(seed, 2000), "random").summary.logging for seed in range(30)} == {
        "uniform"
    }
    is_loyal = rng.random(6000) < 0.5  # Each article is shown half the time, but to other people.
    log = {
        "loyal": is_loyal,
        "action": (is_loyal ^ (rng.random(6000) < 0.1)) * 1,
        "click": clicks(rng, 0.1 + 0.4 * is_loyal),
    }
    found = judge(log | {"one": np.ones(6000, int)}, "column:one", "linucb")
    assert found.summary.logging == "estimated" and all(covers(each, 0.3) for each in found.estimates)


@pytest.mark.parametrize("has_propensities", [False, True])
def test_articles_that_come_and_go_are_offered_only_while_they_are_there(rng, has_propensities):
    actions = np.arange(20_000) // 4000 * 2 + rng.integers(2, size=20_000)
    log = {"action": actions, "click": clicks(rng, 0.1 + 0.4 * (actions % 2))}
    found = judge(log | {"propensity": np.full(20_000, 0.5)} if has_propensities else log, Settings(alpha=1))
    assert found.estimates[0].matches > 7000 and 0.44 < found.estimates[0].ctr < 0.52


@pytest.mark.parametrize("propensity", [None, 1 / 3, 1e-5])
def test_a_stray_article_is_not_offered(rng, propensity):
    actions = np.append(9, rng.integers(3, size=9000))
    log = {"action": actions, "click": clicks(rng, 0.05 + 0.1 * (actions == 1))}
    found = judge(
        log | {"propensity": np.append(propensity, [1 / 3] * 9000)} if propensity else log, Settings(alpha=1)
    )
    assert found.estimates[0].matches == pytest.approx(3000, rel=0.05) and "'9'" in " ".join(found.notes)
    assert found.summary.logging != "estimated" and "The log has no pools" in found.notes[0]


@pytest.mark.parametrize("arm", [0, 1])
def test_one_tiny_propensity_decides_nothing(rng, arm):
    actions = np.append(arm, rng.integers(2, size=9999))
    log = {"action": actions, "click": np.append(1, clicks(rng, 0.1 + 0.4 * actions[1:]))}
    found = judge(log | {"propensity": np.append(1e-5, [0.5] * 9999)}, Settings(alpha=1))
    assert found.summary.horizon == 5000 and found.estimates[0].lift == pytest.approx(1.65, abs=0.1)


def test_rewards_in_money_and_features_in_any_units(rng):
    actions, age = rng.integers(2, size=6000), rng.normal(size=6000)
    money = np.where(actions, 100.0 * clicks(rng, np.full(6000, 0.1)), 5.0)
    assert judge({"action": actions, "reward": money}).estimates[0].ctr > 9
    assert judge({"action": actions, "reward": money}, Settings(textbook=True)).estimates[0].ctr < 7
    log = {"action": actions, "click": clicks(rng, 0.1 + 0.4 * (actions == (age > 0.5)))}
    rates = [judge(log | {"x": x}).estimates[0].ctr for x in (age, 1985 + 12 * age, 1e9 * age, age / 1e6)]
    assert min(rates) > 0.45 and np.ptp(rates) < 0.01


def test_a_saved_policy_keeps_its_units_and_is_judged_as_it_is(rng, tmp_path):
    def log():
        actions, year = rng.integers(2, size=6000), rng.integers(1950, 2010, 6000)
        return {
            "year": year,
            "action": actions,
            "click": clicks(rng, 0.1 + 0.4 * (actions == (year >= 1980))),
        }

    bandit.replay(pa.table(log()), options=ALONE, save_to=(model := tmp_path / "model.npz"))
    assert [each.article for each in bandit.recommend(model, [{"year": 1955}, {"year": 2005}])] == ["0", "1"]
    (found,) = judge(log(), str(model), baseline="random").estimates
    assert covers(found, 0.5) and covers(found, 0.2, "gain") and found.gain_low > 0
    with pytest.raises(InputError, match="needs the feature 'year'"):
        judge({"action": [0, 1], "click": [0, 1]}, str(model))


def test_a_paired_gain_is_surer_than_either_rate_and_covers_the_truth(rng):
    covered = 0
    for _ in range(60):
        actions, is_changed = rng.integers(2, size=3000), rng.random(3000) < 0.1
        log = {
            "action": actions,
            "click": clicks(rng, 0.2 + 0.3 * actions),
            "old": 0 * actions,
            "new": is_changed * 1,
        }
        new, old = judge(log, "column:new", baseline="column:old").estimates
        assert new.gain_high - new.gain_low < 0.7 * (new.ctr_high - new.ctr_low) and old.gain == 0
        covered += covers(new, 0.03, "gain")
    assert covered >= 53


def test_a_column_of_probabilities(rng):
    actions = (rng.random(20_000) < 0.2) * 1
    log = {
        "action": actions,
        "click": clicks(rng, 0.2 + 0.3 * actions),
        "propensity": np.where(actions, 0.2, 0.8),
    }
    found = judge(log | {"p_new": np.where(actions, 0.9, 0.1)}, "probability:p_new")
    assert (
        covers(found.estimates[0], 0.47)
        and covers(found.estimates[0], 0.21, "gain")
        and not found.summary.features
    )


@pytest.mark.parametrize("explained_by", ["context", "articles"])
def test_the_doubly_robust_estimate_gains_from_features(rng, tmp_path, explained_by):
    errors, quality = [], rng.normal(size=400)
    (tmp_path / "articles.csv").write_text(
        "id,quality\n" + "".join(f"{n},{q}\n" for n, q in enumerate(quality))
    )
    for _ in range(15):
        arms = 4 if explained_by == "context" else 400
        x, actions, choices = rng.normal(size=4000), *rng.integers(arms, size=(2, 4000))
        value = (lambda a, x=x: x * (a - 1.0)) if explained_by == "context" else quality.take
        log = {
            "x": x,
            "action": actions,
            "reward": value(actions) + rng.normal(size=4000) / 9,
            "new": choices,
        }
        articles = tmp_path / "articles.csv" if explained_by == "articles" else None
        (found,) = judge(log, "column:new", articles=articles).estimates
        errors.append(np.array([found.dr, found.snips]) - value(choices).mean())
    robust, weighted = np.sqrt(np.mean(np.square(errors), axis=0))
    assert robust < weighted / 3


def test_vw_actions_that_never_recur_are_learnt_by_hybrid_alone(rng, tmp_path):
    events = []
    for prices, shown in zip(rng.random((3000, 3)), rng.integers(3, size=3000), strict=True):
        label = f"0:{-int(rng.random() > prices[shown])}:0.333333 "
        events += [
            "shared | u",
            *(f"{label * int(a == shown)}|A price:{p:.6f} on" for a, p in enumerate(prices)),
            "",
        ]
    (tmp_path / "log.vw").write_text("\n".join(events))
    assert bandit.replay(tmp_path / "log.vw", Settings("hybrid"), ALONE, repeats=2).ctr > 0.68

    found = bandit.compare(
        tmp_path / "log.vw", [Settings()], ALONE, save_to=tmp_path / "model.npz", repeats=2
    )
    assert found.estimates[0].ctr < 0.55 and "--policy hybrid" in " ".join(found.notes)
    assert Policy.load(tmp_path / "model.npz").settings.policy == "linucb"


def test_picks_that_the_log_cannot_judge_pass_no_gate(rng):
    is_phone = rng.random(8000) < 0.5
    log = {
        "phone": is_phone,
        "action": rng.integers(2, size=8000),
        "click": clicks(rng, 0.02 + 0.28 * is_phone),
    }
    found = judge(log | {"pick": np.where(is_phone | (rng.random(8000) < 0.5), 0, 7)}, "column:pick")
    assert covers(found.estimates[0], 0, "gain") and found.estimates[0].judged == pytest.approx(
        0.75, abs=0.02
    )
    assert "can judge only 7" in " ".join(found.notes)


def test_logging_that_follows_a_sum_of_features(rng):
    users = rng.normal(size=(6, 30_000))
    keenness = 1 / (1 + np.exp(-2 * users.sum(axis=0) / 6**0.5))
    log = {
        "action": clicks(rng, 0.1 + 0.8 * keenness),
        "click": clicks(rng, 0.4 * keenness),
        "pick": np.ones(30_000, int),
    }
    (found,) = judge(log | {f"x{n}": user for n, user in enumerate(users)}, "column:pick").estimates
    assert found.ctr == pytest.approx(0.2, rel=0.04)


def test_logging_that_favours_the_best_of_each_pool(rng):
    pools = np.sort(rng.random((30_000, 20)).argsort(axis=1)[:, :4])
    actions = pools[np.arange(30_000), np.where(rng.random(30_000) < 0.7, 3, rng.integers(4, size=30_000))]
    found = judge({"pool": pools.tolist(), "action": actions, "click": clicks(rng, 0.02 * actions)}, "random")
    assert found.estimates[0].ctr == pytest.approx(0.19, rel=0.04)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("degrees", [1, 2, 3, 7, 31, 1000, 10**6])
def test_students_quantiles_are_scipys(degrees, level):
    from scipy.special import stdtrit

    from dmtool.jobs.bandit.intervals import student

    assert student(degrees, level) == pytest.approx(stdtrit(degrees, (1 + level) / 2), rel=1e-7)
