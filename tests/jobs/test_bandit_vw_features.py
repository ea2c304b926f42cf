"""The kernels that parse Vowpal Wabbit's features, beside a plain parser."""

import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmtool.api import InputError, Options, bandit
from dmtool.jobs.bandit.logs.vw_features import features_by_name, number_or_nan

PIECES = [
    *" |:\t",
    " ",
    " ",
    "a",
    "b",
    "é",
    "user",
    "1",
    "-2.5",
    "1e3",
    "1_0",
    "inf",
    "0.1234567890123456789012",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def naive_features(text):
    features = {}
    for section in text.split("|"):
        words = section.split()
        prefix = ""
        factor = 1.0
        if words and not section[0].isspace():
            namespace, colon, spelled_factor = words.pop(0).partition(":")
            prefix = f"{namespace}^"
            if colon:
                factor = number_or_nan(spelled_factor)
        for word in words:
            name, colon, spelled_value = word.partition(":")
            try:
                value = float(spelled_value) if colon else 1.0
            except ValueError:
                name = f"{name}={spelled_value}"
                value = 1.0
            features[prefix + name] = features.get(prefix + name, 0.0) + factor * value
    return features


def comparable(features):
    return [(name, "nan" if math.isnan(value) else value) for name, value in features.items()]


@given(st.lists(TEXTS, max_size=4))
def test_features_are_those_of_a_plain_parser(texts):
    assert list(map(comparable, features_by_name(texts))) == [
        comparable(naive_features(text)) for text in texts
    ]


def test_namespaces_factors_categories_and_repeats():
    (features,) = features_by_name(["user:2 age:30 city:paris new new | age:0.5|page sport"])
    assert features == {"user^age": 60, "user^city=paris": 2, "user^new": 4, "age": 0.5, "page^sport": 1}


@pytest.mark.parametrize("value", ["nan", "1e999"])
def test_an_actions_features_must_be_finite(tmp_path, value):
    log = tmp_path / "log.vw"
    log.write_text(f"shared |u a\n0:-1:0.5 |a id=1 x:{value}\n|a id=2 x:1\n\n" * 3)
    with pytest.raises(InputError, match="the article '1' has a feature that is missing or not finite"):
        bandit.replay(log, bandit.Settings("hybrid"), Options(workers=1))


@pytest.mark.parametrize("key", ["User^device", "user^device", "USER^DEVICE"])
def test_a_request_may_name_a_feature_that_has_capitals(cli, key):
    examples = []
    for device, article in itertools.product(("phone", "laptop"), ("news", "film")):
        cost = -int((device == "phone") == (article == "news"))
        labels = [f"0:{cost}:0.5 " * (article == offered) for offered in ("news", "film")]
        examples.append(f"shared |User device={device}\n{labels[0]}|A id=news\n{labels[1]}|A id=film\n\n")
    cli("bandit", "replay", cli.write("log.vw", "".join(examples) * 30), "--repeats", 1, "-o", "model.npz")

    requests = [{key: "phone"}, {key: "laptop"}]
    model = cli.folder / "model.npz"
    assert [answer.article for answer in bandit.Recommender(model).recommend(requests)] == ["news", "film"]
    cli.write("requests.jsonl", "".join(json.dumps(request) + "\n" for request in requests))
    cli("bandit", "recommend", model, "requests.jsonl", "--log", "served.jsonl", "-o", "answers.tsv")
    answers = (cli.folder / "answers.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in answers] == ["news", "film"]

    # A table of events adds to the same features, and makes no second set of them in lower case.
    cli.write("day.csv", f"{key},article,click\nphone,news,1\nlaptop,news,0\n")
    cli("bandit", "update", model, "day.csv", "-o", model)
    assert json.loads(np.load(model)["about"].item())["features"] == [
        "User^device=phone",
        "User^device=laptop",
    ]
