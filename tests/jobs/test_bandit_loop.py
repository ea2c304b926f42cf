"""The daily loop: what a policy remembers, corrects and forgets."""

import json
import math
import shutil

import numpy as np
import pyarrow as pa
import pytest

from dmtool.api import InputError, Options, bandit
from dmtool.jobs.bandit.kernels.lessons import solve_arms
from dmtool.jobs.bandit.policy import Policy
from tests.support import FIXTURES

ALONE = Options(workers=1)
DEVICES = ("phone", "laptop", "tablet")
ARTICLES = "a,1,0.5\nb,0,1\nc,1,1\n"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def visitors(rng, count):
    return [{"device": str(rng.choice(DEVICES)), "age": int(rng.integers(18, 80))} for _ in range(count)]


def events(seed, count, best=0):
    """A uniform log, in which each device clicks on one article far more often."""
    rng = np.random.default_rng(seed)
    log = []
    for visitor in visitors(rng, count):
        arm = int(rng.integers(3))
        rate = 0.6 if arm == (DEVICES.index(visitor["device"]) + best) % 3 else 0.1
        log.append(visitor | {"action": "abc"[arm], "reward": int(rng.random() < rate)})
    return log


def with_ids(log):
    return [{"event_id": n} | event for n, event in enumerate(log)]


def table(log):
    return pa.Table.from_pylist(log)


@pytest.fixture
def train(tmp_path):
    def train(log=None, name="model.npz", **settings):
        (articles := tmp_path / "articles.csv").write_text(ARTICLES)
        log = table(log or events(0, 90))
        model = tmp_path / name
        bandit.replay(log, bandit.Settings(**settings), ALONE, articles=articles, save_to=model, repeats=1)
        return model

    return train


def copy_of(model, name):
    return shutil.copy(model, model.with_name(name))


def assert_same_model(path, other):
    with np.load(path) as arrays, np.load(other) as others:
        assert arrays.files == others.files and arrays["about"] == others["about"]
        for name in arrays.files[1:]:
            np.testing.assert_allclose(arrays[name], others[name], rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("policy", "half_life", "missing_feedback", "days_given"),
    [
        ("linucb", None, "zero", 7),
        ("linucb", None, "zero", 2),
        ("linucb", 100, "zero", 7),
        ("linucb", 100, "zero", 2),
        ("linucb", 100, "skip", 2),
        ("hybrid", 100, "zero", 2),
        ("ucb1", 100, "zero", 7),
    ],
)
def test_seven_daily_updates_give_the_model_of_one(
    tmp_path, train, policy, half_life, missing_feedback, days_given
):
    """Some clicks and some retries come a day late. Each update gets the last days' logs, but only today's clicks."""
    model = train(policy=policy, half_life=half_life)
    at_once = copy_of(model, "at-once.npz")
    fields = bandit.Fields(missing_feedback=missing_feedback)
    rng = np.random.default_rng(1)
    logs, feedback, late_clicks, retries, corrected = [], [], [], [], 0
    for day in range(7):
        logs.append(tmp_path / f"served-{day}.jsonl")
        requests = [{"id": f"{day}-{n}"} | visitor for n, visitor in enumerate(visitors(rng, 60))]
        bandit.recommend(model, retries + requests + requests[:2], epsilon=0.5, log=logs[-1], seed=day)
        retries = requests[-4:]
        clicks = [{"id": request["id"], "reward": 1} for request in requests[:-4] if rng.random() < 0.3]
        feedback.append(tmp_path / f"clicks-{day}.jsonl")
        feedback[-1].write_text(lines(late_clicks + clicks[::2]))
        late_clicks = clicks[1::2]
        corrected += bandit.update(model, [*logs[-days_given:], feedback[-1]], ALONE, fields=fields).corrected

    taught = bandit.update(at_once, logs + feedback, ALONE, fields=fields)
    assert_same_model(model, at_once)
    if missing_feedback == "zero":
        assert taught.events == 7 * 60 and corrected > 30


def test_a_cost_beside_the_reward_is_no_feature_unless_it_is_named(train, tmp_path):
    log = table([event | {"cost": 0.3 * event["reward"]} for event in events(1, 200)])
    bandit.update(model := train(), log, ALONE)
    assert "cost" not in Policy.load(model).schema.features

    named = tmp_path / "named.npz"
    priced = table([event | {"cost": n % 7} for n, event in enumerate(events(1, 200))])
    bandit.replay(
        priced, options=ALONE, fields=bandit.Fields(features="device,cost"), save_to=named, repeats=1
    )
    assert bandit.update(named, priced, ALONE).events == 200
    assert bandit.Recommender(named).recommend([{"device": "phone", "age": 30, "cost": 2}])


def test_a_policy_of_costs_is_not_taught_rewards_by_mistake(tmp_path):
    log = table([event | {"cost": 1 - event["reward"]} for event in events(1, 200)])
    costs = bandit.Fields(cost="cost")
    bandit.replay(log, options=ALONE, fields=costs, save_to=(model := tmp_path / "model.npz"), repeats=1)
    with pytest.raises(InputError, match="has learnt from costs"):
        bandit.update(model, log, ALONE)
    assert bandit.update(model, log, ALONE, fields=costs).events == 200


def test_a_half_life_does_not_forget_one_end_of_a_log_sorted_by_reward(train):
    model = train(half_life=100)
    bandit.update(model, table(sorted(events(1, 2000), key=lambda event: -event["reward"])), ALONE)
    saved = np.load(model)
    mean = saved["rewards"].sum() / saved["plays"].sum() * saved["reward_scale"] + saved["reward_shift"]
    assert mean == pytest.approx(0.27, abs=0.1)


def test_a_visitor_who_returns_on_another_day_is_taught_again(train):
    model = train()
    monday, tuesday = (table([events(1, 1)[0] | {"id": 7, "time": day}]) for day in (1, 2))
    assert [bandit.update(model, log, ALONE).events for log in (monday, tuesday)] == [1, 1]
    assert bandit.update(model, tuesday, ALONE).events == 0
    assert bandit.update(model, tuesday, Options(workers=1, id_column="none")).events == 1


@pytest.mark.parametrize("settings", [{}, {"policy": "hybrid", "half_life": 50}])
def test_the_same_update_twice_changes_no_byte(train, settings):
    log = with_ids([event | {"reward": 19.99 * event["reward"]} for event in events(1, 200)])
    model = train(**settings)
    assert bandit.update(model, table(log), ALONE).events == 200
    before = model.read_bytes()
    again = bandit.update(model, table(log), ALONE)
    assert (again.events, again.corrected, again.known) == (0, 0, 200) and model.read_bytes() == before


def test_events_without_ids_are_always_taught(train):
    log = table([event | {"event_id": None if n % 2 else str(n)} for n, event in enumerate(events(1, 100))])
    model = train()
    assert [bandit.update(model, log, ALONE).events for _ in range(2)] == [100, 50]


def test_a_replayed_log_is_remembered_in_any_format_and_with_further_columns(tmp_path, train):
    log = with_ids(events(1, 200))
    model = train(log)
    grown = log + [event | {"event_id": 200 + n, "city": "Oslo"} for n, event in enumerate(events(2, 30))]
    (tmp_path / "log.jsonl").write_text(lines(grown))
    taught = bandit.update(model, tmp_path / "log.jsonl", ALONE)
    assert (taught.events, taught.corrected, taught.known) == (30, 0, 200)


def test_a_late_reward_corrects_a_log_that_has_rewards(tmp_path, train):
    log = with_ids(events(1, 50))
    right = [event | {"reward": 1} if event["event_id"] < 10 else event for event in log]
    model = train(half_life=20)
    at_once = copy_of(model, "at-once.npz")
    (tmp_path / "log.jsonl").write_text(lines(log))
    (tmp_path / "late.csv").write_text("id,reward\n" + "".join(f"{n},1\n" for n in range(10)))
    bandit.update(model, tmp_path / "log.jsonl", ALONE)
    bandit.update(model, [tmp_path / "log.jsonl", tmp_path / "late.csv"], ALONE)
    bandit.update(at_once, table(right), ALONE)
    assert_same_model(model, at_once)


def test_an_id_that_is_used_again_for_another_event_loses_nothing(train):
    model = train()
    days = [
        [event | {"age": event["age"] + day / 4} for event in with_ids(events(day, 100))] for day in (1, 2)
    ]
    assert [bandit.update(model, table(day), ALONE).events for day in days] == [100, 100]
    visits = table([days[0][0] | {"event_id": -1, "time": time} for time in (1, 2, 2, 3)])
    assert [bandit.update(model, visits, ALONE).events for _ in range(2)] == [3, 0]


def test_a_request_takes_under_16_bytes(train):
    model = train()
    size = model.stat().st_size
    bandit.update(model, table(with_ids(events(1, 3000))), ALONE, half_life=500)
    assert model.stat().st_size - size < 14 * 3000


def test_each_event_weighs_by_its_age_under_the_half_lives_since(train):
    log = [{"x": 0.5, "action": "a", "reward": n % 2} for n in range(40)]
    model = train(log, textbook=True, half_life=10)
    weights = 0.5 ** (np.arange(40)[::-1] / 10)
    for half_life, in_force in ((None, 10), (80, 80), (math.inf, math.inf), (None, math.inf)):
        bandit.update(model, table(log), ALONE, half_life=half_life)
        weights = np.append(weights * 0.5 ** (40 / in_force), 0.5 ** (np.arange(40)[::-1] / in_force))
        with np.load(model) as arrays:
            assert arrays["gram"][0].item() == pytest.approx(1 + weights.sum() / 4)
            assert arrays["moment"][0].item() == pytest.approx(weights[1::2].sum() / 2)
    with pytest.raises(InputError, match="half_life` must be at least 1"):
        bandit.update(model, table(log), ALONE, half_life=0)


def test_an_article_that_is_no_longer_shown_returns_to_the_prior(train):
    model = train(policy="hybrid", half_life=1)
    bandit.update(model, table([event | {"action": "b"} for event in events(1, 3000)]), ALONE)
    policy = Policy.load(model)
    ridges = policy.state.per_arm
    arm = policy.schema.arms.index("a")
    assert np.array_equal(ridges.gram[arm], np.eye(len(ridges.gram[arm]))) and not ridges.weights[arm].any()
    assert (
        np.linalg.eigvalsh(ridges.gram).min() > 0.999
        and np.linalg.eigvalsh(policy.state.shared.gram).min() > 0.999
    )


@pytest.mark.parametrize("half_life", [None, 30])
@pytest.mark.parametrize("policy", ["linucb", "hybrid", "egreedy"])
def test_learning_in_memory_gives_the_model_of_an_update(tmp_path, train, policy, half_life):
    log = with_ids(events(1, 100))
    log[40] |= {"device": "watch"}
    log[60] |= {"action": "new"}
    late = [event | {"reward": 1} for event in log[::9]]
    model = train(policy=policy, half_life=half_life)
    before = model.read_bytes()

    recommender = bandit.Recommender(model)
    for event in log + late:
        recommender.learn(event, event["action"], event["reward"])
    recommender.save(tmp_path / "learnt.npz")
    assert model.read_bytes() == before

    bandit.update(model, table(log + late), ALONE)
    assert_same_model(tmp_path / "learnt.npz", model)


def test_a_released_policy_goes_on_as_it_was_and_remembers_from_now_on(tmp_path):
    released = FIXTURES / "released" / "9f34366"
    log = [released / "served.jsonl", released / "feedback.jsonl"]
    model = tmp_path / "model.npz"
    assert bandit.update(released / "bandit-hybrid.npz", log, ALONE, save_to=model).events == 60
    assert bandit.update(model, log, ALONE).events == 0

    # The shared model is now computed from the arms' own, where that release added to it at each event.
    policy = Policy.load(released / "bandit-hybrid.npz")
    shared = [array.copy() for array in policy.state.shared]
    solve_arms(policy.state, np.ones(len(policy.state.plays), bool))
    for computed, saved in zip(policy.state.shared, shared, strict=True):
        np.testing.assert_allclose(computed, saved, atol=1e-8)


def test_a_half_life_follows_a_change_of_taste(train):
    log = events(1, 6000) + events(2, 2000, best=1)
    requests = [{"device": device, "age": 40} for device in DEVICES]
    for half_life, picks in ((None, "abc"), (500, "bca")):
        answers = bandit.recommend(train(log, half_life=half_life), requests)
        assert "".join(answer.article for answer in answers) == picks

    log = table(log[2000:] + events(3, 2000, best=1))
    steady, forgetful = (
        bandit.replay(log, bandit.Settings(half_life=h), ALONE, repeats=1) for h in (None, 200)
    )
    assert forgetful.ctr > steady.ctr + 0.03


def test_tune_compares_half_lives(cli):
    cli.write("log.jsonl", lines(events(1, 3000) + events(2, 3000, best=1)))
    found = cli.summary("bandit", "tune", "log.jsonl", "--half-life", "2,300,inf", "--report", "report.html")
    rows = [line.split("\t") for line in cli.stdout.splitlines()]
    assert [(row[1], row[-1]) for row in rows] == [("2.0", "worse"), ("300.0", "best"), ("", "worse")]
    assert found["best_half_life"] == 300 and "half-life of 300 is the best" in cli.stderr


@pytest.mark.parametrize("command", [("update", "model.npz"), ("replay",)])
def test_a_failed_requirement_leaves_the_model_as_it_was(cli, train, command):
    before = train().read_bytes()
    arguments = (
        "bandit",
        *command,
        cli.write("log.jsonl", lines(events(1, 50))),
        "-o",
        "model.npz",
        "--require",
    )
    assert cli.summary(*arguments, "events>50", status=1)["events"] == 50
    assert (cli.folder / "model.npz").read_bytes() == before and "left as it was" in cli.stderr
    cli(*arguments, "events==50", "--half-life", 70)
    assert Policy.load(cli.folder / "model.npz").settings.half_life == 70
