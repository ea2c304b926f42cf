"""Untidy tables: gaps and variant spellings in logs, requests, feedback and articles."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmtool.api import InputError, Options, bandit
from dmtool.features.read import Examples, read_dataset
from dmtool.jobs.bandit.logs.articles import read_articles
from dmtool.jobs.bandit.logs.encode import encode_log
from dmtool.jobs.bandit.logs.read import LogLayout, read_log
from dmtool.jobs.bandit.policy import Policy
from tests.clicks import listed
from tests.support import FIXTURES

ALONE = Options(workers=1)
RELEASED = FIXTURES / "released"


def untidy_rows(count=600):
    """The old click on b, and so do those whose age is unknown. All others click on a."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(count):
        age = None if rng.random() < 0.2 else int(rng.integers(18, 80))
        action = str(rng.choice(["a", "b"]))
        row = {
            "age": age,
            "city": [None, "Oslo", "oslo", "Oslo\u00a0", "New York", "NEW  YORK", "?"][rng.integers(7)],
            "visits": int(rng.integers(3)),
            "action": action,
            "click": int(action == ("b" if age is None or age >= 60 else "a")),
        }
        rows.append(row)
    return rows


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def train(log, model, policy="linucb", **arguments):
    bandit.replay(log, bandit.Settings(policy), ALONE, save_to=model, repeats=1, **arguments)
    return model


def header_of(model):
    return json.loads(np.load(model)["about"].item())


def read(engine, *paths):
    raw_log = read_log(engine, list(map(str, paths)), Options(), LogLayout(bandit.Fields()))
    return encode_log(engine, raw_log)


def test_svm_and_bandit_make_the_same_features(inline, tmp_path, small_splits):
    rows = untidy_rows()
    for number, row in enumerate(rows):
        row["late"] = (
            "NA" if number < 400 else number / 8
        )  # Its first rows do not show that it holds numbers.
    path = write_csv(tmp_path / "log.csv", rows)

    options = Options(columns="age,city,visits,late", label_column="click")
    dataset = read_dataset(inline, Examples([str(path)], options, is_labelled=True))
    names = dataset.encoder.feature_names(dataset.roles.names)
    log = read(inline, path)
    assert sorted(log.features) == sorted(names)
    contexts = [[context.get(name, 0) for name in names] for context, *_ in listed(log)]
    assert np.array_equal(contexts, dataset.matrix.load())
    assert log.notes == ["Gaps were filled with the median, and flagged: age, late."]


def test_every_format_of_the_same_cells_gives_the_same_policy(tmp_path):
    rows = untidy_rows()
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, tmp_path / "log.parquet")
    as_text = [{name: "" if cell is None else str(cell) for name, cell in row.items()} for row in rows]
    without_nulls = [{name: cell for name, cell in row.items() if cell is not None} for row in rows[1:]]
    logs = [
        write_csv(tmp_path / "log.csv", rows),
        write_jsonl(tmp_path / "nulls.jsonl", rows),
        write_jsonl(tmp_path / "absent.jsonl", [rows[0], *without_nulls]),
        write_jsonl(tmp_path / "na.jsonl", [row | {"age": row["age"] or "NA"} for row in rows]),
        tmp_path / "log.parquet",
        table,
        table.to_pandas(),
        pa.Table.from_pylist(as_text),
    ]
    models = [train(log, tmp_path / "model.npz").read_bytes() for log in logs]
    assert [model == models[0] for model in models] == [True] * len(logs)


def test_a_log_with_gaps_keeps_all_its_events(shared):
    path = shared.parent / "cases/logs/gap-feature.csv"
    summary = bandit.compare(path, [bandit.Settings()], ALONE, repeats=1).summary
    assert (summary.events, summary.features) == (3000, 2)


def test_a_column_that_a_whole_file_lacks_is_all_gaps(inline, tmp_path):
    first = write_jsonl(tmp_path / "a.jsonl", [{"x": 4, "y": 1, "action": "a", "click": 0}])
    second = write_csv(tmp_path / "b.csv", [{"y": 2, "action": "a", "click": 1}])
    contexts = [context for context, *_ in listed(read(inline, first, second))]
    assert contexts == [{"x": 4, "y": 1}, {"y": 2, "x": 4, "x is missing": 1}]


def test_absent_keys_of_an_object_and_absent_tags_are_no_gaps(inline, tmp_path):
    rows = [{"likes": {"golf": 2}, "tags": ["Jazz", "jazz"]}, {"likes": {"golf": None}, "tags": ["JAZZ"]}, {}]
    log = read(inline, write_jsonl(tmp_path / "log", [row | {"action": "a", "click": 0} for row in rows]))
    contexts = [context for context, *_ in listed(log)]
    assert contexts == [{"likes.golf": 2, "tags=Jazz": 1}, {"tags=Jazz": 1}, {}]


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_a_word_among_numbers_is_a_bad_record(inline, tmp_path, write):
    rows = untidy_rows(100)
    rows[50]["age"] = "forty"
    with pytest.raises(InputError, match="column 'age' holds 'forty', which is not a number"):
        read(inline, write(tmp_path / "log", rows))


def test_requests_are_read_as_the_log_was(tmp_path):
    model = train(pa.Table.from_pylist(untidy_rows(3000)), tmp_path / "model.npz")
    recommender = bandit.Recommender(model, seed=0)
    known = {"city": "oslo", "visits": 1}
    ages = [{"age": 20}, {"age": "20"}, {"age": 79}, {"age": None}, {"age": "NA"}, {}]
    requests = [known | age for age in ages]
    together = [answer.article for answer in recommender.recommend(requests)]
    alone = [recommender.recommend([request])[0].article for request in requests]
    assert together == alone == ["a", "a", "b", "b", "b", "b"]
    with pytest.raises(InputError, match="lacks the feature 'visits'"):
        recommender.recommend([{"age": 20, "city": "Oslo", "visits": "NA"}])
    with pytest.raises(InputError, match="'age' holds 'forty', which is not a number"):
        recommender.recommend([known | {"age": "forty"}])


def test_a_request_may_spell_a_category_in_another_way(tmp_path):
    rows = [(city, member, arm) for city in ("Oslo", "Rome") for member in ("yes", "no") for arm in range(3)]
    log = [
        {
            "city": city,
            "member": member,
            "action": arm,
            "click": int(arm == (city == "Rome") + (member == "no")),
        }
        for city, member, arm in rows * 50
    ]
    model = train(write_csv(tmp_path / "log.csv", log), tmp_path / "model.npz")
    requests = [{"city": "OSLO ", "member": True}, {"city": "rome", "member": 0}]
    assert [answer.article for answer in bandit.recommend(model, requests)] == ["0", "2"]


def test_only_a_policy_with_gaps_needs_the_new_format(tmp_path):
    rows = untidy_rows()
    complete = [row | {"city": "Oslo"} for row in rows if row["age"]]
    model = train(pa.Table.from_pylist(complete), tmp_path / "model.npz")
    assert header_of(model)["format_version"] == 2 and "gaps" not in header_of(model)

    # The first gaps that an update meets are filled from its own log. Later ones keep that fill.
    bandit.update(model, pa.Table.from_pylist(rows), ALONE)
    header = header_of(model)
    ages = sorted(row["age"] for row in complete)
    assert (header["format_version"], header["required"]) == (3, ["visits"])
    assert header["gaps"] == {"age": ages[len(ages) // 2], "city": None}
    bandit.update(model, pa.Table.from_pylist([row | {"age": row["age"] and 99} for row in rows]), ALONE)
    assert header_of(model)["gaps"] == header["gaps"] and header_of(model)["features"] == header["features"]
    assert Policy.load(model).to_bytes() == model.read_bytes()


@pytest.mark.parametrize("name", ["9f16814/bandit-hybrid.npz", "9f34366/bandit-hybrid.npz"])
def test_earlier_formats_load_with_no_gaps(name):
    schema = Policy.load(RELEASED / name).schema
    assert schema.gaps == schema.article_gaps == {} and schema.required


def test_a_saved_policy_is_judged_with_its_own_fills(tmp_path):
    rows = untidy_rows(3000)
    model = train(pa.Table.from_pylist(rows), tmp_path / "model.npz")
    young = [row for row in rows if not row["age"] or row["age"] < 22]
    picks = bandit.recommend(model, [{key: row[key] for key in ("age", "city", "visits")} for row in young])
    log = pa.Table.from_pylist([row | {"pick": pick.article} for row, pick in zip(young, picks, strict=True)])
    policies = [bandit.Settings(str(model)), bandit.Settings("column:pick")]
    saved, column = bandit.compare(log, policies, ALONE).estimates
    assert (saved.matches, saved.clicks) == (column.matches, column.clicks)


def test_spellings_that_a_released_policy_has_apart_stay_apart(tmp_path):
    released = RELEASED / "9f34366/bandit-table.npz"
    rest = {"region": "EU", "age": 30, "member": True, "action": "news", "click": 1}
    feedback = [
        {"device": device} | rest for device in ("phone", "Phone", "Phone", "laptop", "LAPTOP", "Laptop")
    ]
    bandit.update(released, write_jsonl(tmp_path / "log", feedback), ALONE, save_to=tmp_path / "new.npz")

    old, new = Policy.load(released), Policy.load(tmp_path / "new.npz")
    assert new.schema == old.schema
    learnt = (new.state.per_arm.gram - old.state.per_arm.gram)[old.schema.arms.index("news")].diagonal()
    counts = dict(zip(old.schema.features, learnt, strict=True))
    assert [counts[f"device={device}"] for device in ("phone", "Phone", "Laptop")] == [1, 2, 3]


def test_articles_have_their_gaps_filled_and_their_spellings_merged(inline, tmp_path):
    path = tmp_path / "articles.csv"
    path.write_text("id,topic,price\na,News,1\nb,news ,\nc,,3\nd,Film,0\ne,film,NA\n")
    assert read_articles(inline, str(path), Options()).encode(inline.scratch).features == {
        "a": {"1=News": 1, "2": 1},
        "b": {"1=News": 1, "2": 1, "2 is missing": 1},
        "c": {"1 is missing": 1, "2": 3},
        "d": {"1=Film": 1, "2": 0},
        "e": {"1=Film": 1, "2": 1, "2 is missing": 1},
    }

    # A later file, which could show neither the spelling nor the median, is read as the first one was.
    model = train(pa.Table.from_pylist(untidy_rows()), tmp_path / "model.npz", "hybrid", articles=path)
    path.write_text("id,topic,price\nf,NEWS,NA\n")
    feedback = pa.Table.from_pylist([row | {"action": "f"} for row in untidy_rows(9)])
    bandit.update(model, feedback, ALONE, articles=path)
    policy = Policy.load(model)
    features = dict(zip(policy.schema.arms, policy.state.arm_features.tolist(), strict=True))
    assert features["f"] == features["b"]


def test_a_labelled_table_keeps_its_gaps_in_the_log(tmp_path):
    table = write_csv(tmp_path / "table.csv", untidy_rows())
    simulation = bandit.simulate(tmp_path / "log.csv", options=Options(1, label_column="click"), table=table)
    evaluation = bandit.compare(tmp_path / "log.csv", [bandit.Settings()], ALONE, repeats=1)
    assert simulation.events == evaluation.summary.events == 600
    assert "Gaps were filled with the median, and flagged: age." in evaluation.notes


def test_a_policy_file_gets_the_features_beside_a_list(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def set_articles(articles): pass\n"
        "def recommend(time, user, choices): return 'a' if user == [1, 2, 3] else None\n"
        "def update(reward): pass\n"
    )
    log = write_jsonl(tmp_path / "log", [{"user": [1, 2], "age": 3, "action": "a", "click": 1}])
    assert bandit.replay(log, bandit.Settings(str(tmp_path / "mine.py")), ALONE).matches == 1
