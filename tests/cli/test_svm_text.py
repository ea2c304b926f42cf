"""svm on text: which terms it chooses, and what becomes of them."""

import csv
import random

import numpy as np
import pytest

from dmtool.api import svm
from dmtool.features.text import budget
from dmtool.features.text.stop_words import STOP_WORDS
from dmtool.jobs.svm.judge import SvmJudge
from dmtool.jobs.svm.splitting import Splitter
from dmtool.jobs.svm.tasks import Classification
from dmtool.options import Options

FILLERS = ["the", "film", "was", "and", "it", "felt", "so", "very"]


def with_fillers(rng, *words):
    return " ".join([*rng.choices(FILLERS, k=3), *words, *rng.choices(FILLERS, k=3)])


def by_word(rng, label):
    return with_fillers(rng, ["bad", "good"][label])


def by_pair(rng, label):
    """Both classes have the same words, and only their order differs."""
    return with_fillers(rng, *[["not", "good", "but", "bad"], ["not", "bad", "but", "good"]][label])


def by_ending(rng, label):
    """No telling word occurs twice."""
    return with_fillers(rng, "".join(rng.choices("bcdfghjkmpqrtvwxz", k=6)) + ["less", "ful"][label])


def in_chinese(rng, label):
    return "".join(rng.choices(["差慢冷咸", "好快香甜"][label], k=8))


def write_texts(path, make_text, count=400):
    rng = random.Random(count)
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = [(row % 2, make_text(rng, row % 2)) for row in range(count)]
        csv.writer(file).writerows([("label", "review"), *rows])
    return path


@pytest.mark.parametrize(
    ("make_text", "added_terms", "telling_features"),
    [
        (by_word, None, {"good", "bad"}),
        (in_chinese, None, set("差慢冷咸好快香甜")),
        (by_pair, "pairs of words", {"not good", "not bad", "good but", "bad but", "but good", "but bad"}),
        (
            by_ending,
            "pairs of words and runs of characters",
            {"[s]", "[u]", "[ss]", "[ul]", "[fu]", "[ful]", "[es]"},
        ),
    ],
)
def test_text_gets_the_terms_that_pay(cli, make_text, added_terms, telling_features):
    train = write_texts(cli.folder / "train.csv", make_text)
    summary = cli.summary("svm", "train", train, "-o", "m.npz", "--weights", "weights.csv")
    notes = [f"Text also gives {added_terms}, since that predicts better: review."] if added_terms else []
    assert [note for note in summary["notes"] if note.startswith("Text")] == notes

    test = write_texts(cli.folder / "test.csv", make_text, count=100)
    assert cli.summary("svm", "score", "m.npz", test)["accuracy"] == 1
    heaviest = {row[0].removeprefix("review:") for row in cli.rows("svm", "explain", "m.npz", "--top", 12)}
    assert heaviest & telling_features
    with open(cli.folder / "weights.csv", newline="", encoding="utf-8") as file:
        names = [line["feature"] for line in csv.DictReader(file)]
    assert len(set(names)) == len(names) == summary["dimensions"] + 1
    assert {f"review:{term}" for term in telling_features} <= set(names)


def test_scores_that_are_only_shrunken_are_judged_no_worse():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=4000).astype(np.int32)
    rows = np.arange(len(labels))
    judge = SvmJudge(
        Classification(["a", "b"]), labels, None, Splitter(labels, None, None, 0), rows, True, len(rows)
    )
    nothing = judge.no_scores()
    share = nothing + (2 * labels - 1 + rng.normal(size=len(labels))) / 2

    def loss(share):
        return judge.losses(judge.stretched(share, nothing)).mean()

    factors = np.linspace(0.5, 2, 31)
    best_of_a_search = min(judge.losses(factor * share).mean() for factor in factors)
    assert [loss(share), loss(share / 3)] == pytest.approx([best_of_a_search] * 2, rel=0.01)
    assert judge.losses(share / 3).mean() > 1.2 * loss(share / 3)


def test_kernels_and_kmeans_keep_plain_words(cli):
    train = write_texts(cli.folder / "train.csv", by_pair)
    words = len(FILLERS) + 4
    assert cli.summary("svm", "train", train, "--kernel", "rbf", "-o", "m.npz")["dimensions"] == words
    clustering = cli.summary("kmeans", "fit", train, "--columns", "review", "-k", 2, "-o", "k.npz")
    assert clustering["dimensions"] == len({*FILLERS, "not", "good", "but", "bad"} - STOP_WORDS)


def test_much_text_gets_no_characters_and_a_bounded_number_of_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHARACTER_BYTES", 1000)
    monkeypatch.setattr(budget, "SAMPLE_BYTES", 1000)
    monkeypatch.setattr(budget, "MAX_NGRAM_WEIGHTS", 6)
    train = write_texts(tmp_path / "train.csv", by_pair)
    names = svm.train(train, options=Options(workers=1)).pipeline.feature_names
    assert len(names) == len(FILLERS) + 4 + 6 and "review:not bad" in names


def test_pairs_are_counted_without_the_held_out_rows(cli):
    """Every text stands twice, so its own pair is a feature exactly if both copies are trained on."""
    rng = random.Random(0)
    rows = [f"{row % 2},{by_pair(rng, row % 2)} own{row} pair\n" for row in range(200)]
    train = cli.write("train.csv", "label,review\n" + "".join(rows[:150] * 2 + rows[150:]))
    cli("svm", "train", train, "--holdout", 0.5, "--weights", "weights.csv")
    with open(cli.folder / "weights.csv", newline="") as file:
        idf = {line["feature"]: float(line["idf"]) for line in csv.DictReader(file)}
    own_pairs = [name for name in idf if name.startswith("review:own") and name.endswith(" pair")]
    assert 20 < len(own_pairs) < 60
    assert idf[own_pairs[0]] == pytest.approx(np.log((1 + 175) / (1 + 2)) + 1, abs=0.01)
