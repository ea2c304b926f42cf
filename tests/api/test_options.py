"""No function of the API ignores a field of `Options` in silence.

Each function is called on an input that it can read, and then again with one option that does not suit that input.
If the option is heeded or refused, the call fails or has another result.
"""

import inspect
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from dmtool.api import InputError, Options, Session, bandit, imtrends, kmeans, lsh, svm

FIXTURES = Path(__file__).parents[2] / "fixtures"

# `open_session` acts on these, and tests/api/test_sessions.py has their tests.
ENGINE_OPTIONS = {"workers", "scheduler", "scratch", "checkpoint"}
# These hold wherever a call meets a text, a folder or a bad record. tests/cli/test_shared_options.py has their tests.
FILE_OPTIONS = {"encoding", "include", "skip_bad"}
UNSUITABLE = {"format": "parquet", "header": False, "decimal": ","}
OTHER_OPTIONS = [field.name for field in fields(Options) if field.name not in ENGINE_OPTIONS | FILE_OPTIONS]


def read(name):
    return Path(name).read_text()


CALLS = {
    svm.train: lambda **given: svm.train("table.csv", **given).to_bytes(),
    svm.tune: lambda **given: svm.tune("table.csv", c=[1], folds=2, **given).accuracy,
    svm.predict: lambda **given: svm.predict("svm.npz", "table.csv", **given).tolist(),
    svm.probabilities: lambda **given: svm.probabilities("svm.npz", "table.csv", **given).tolist(),
    svm.scores: lambda **given: svm.scores("svm.npz", "table.csv", **given).tolist(),
    kmeans.predict: lambda **given: kmeans.predict(np.eye(3), "table.csv", **given).tolist(),
    kmeans.distances: lambda **given: kmeans.distances(np.eye(3), "table.csv", **given).tolist(),
    kmeans.explain: lambda **given: kmeans.explain(np.eye(3), "table.csv", **given).clusters,
    svm.score: lambda **given: svm.score("svm.npz", "table.csv", **given).auc,
    kmeans.fit: lambda **given: kmeans.fit("table.csv", kmeans.Settings(k=2), **given).cost,
    kmeans.assign: lambda **given: kmeans.assign(np.eye(3), "table.csv", **given).cost,
    kmeans.score: lambda **given: kmeans.score(np.eye(3), "table.csv", **given).cost,
    bandit.replay: lambda **given: bandit.replay("log.csv", repeats=1, **given).ctr,
    bandit.compare: lambda **given: (
        bandit.compare("log.csv", [bandit.Settings()], repeats=1, **given).summary
    ),
    bandit.tune: lambda **given: bandit.tune("log.csv", [1], repeats=1, **given).outcome.figures,
    bandit.update: lambda **given: (
        bandit.update("policy.npz", "log.csv", save_to="new.npz", **given).outcome.figures
    ),
    lsh.search: lambda **given: lsh.search("texts.csv", output="pairs.tsv", **given) and read("pairs.tsv"),
    lsh.pairs: lambda **given: lsh.pairs("texts.csv", **given),
    lsh.links: lambda **given: lsh.links("texts.csv", "texts.csv", **given),
    lsh.duplicates: lambda **given: lsh.duplicates("texts.csv", **given),
    bandit.simulate: lambda **given: (
        bandit.simulate("made.csv", table="table.csv", **given) and read("made.csv")
    ),
}
# These act on no such option, and so refuse each before they look at their input.
REFUSING_CALLS = {
    bandit.recommend: lambda **given: bandit.recommend("policy.npz", [], **given),
    bandit.Recommender: lambda **given: bandit.Recommender("policy.npz", **given),
    imtrends.build: lambda **given: imtrends.build(FIXTURES / "crawl.warc.gz", "new", **given),
    imtrends.hash: lambda **given: imtrends.hash(FIXTURES / "crawl.warc.gz", "hashes.tsv", **given),
    imtrends.cluster: lambda **given: imtrends.cluster("table.csv", "new", **given),
    imtrends.search: lambda **given: imtrends.search("trends", [FIXTURES / "photo.jpg"], **given),
    imtrends.group: lambda **given: imtrends.group([1, 2], **given),
}


@pytest.fixture
def session(inline, tmp_path, monkeypatch):
    """Writes the inputs. With a decimal comma, their fractions are no numbers."""
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).uniform(1, 9, (40, 2))
    Path("table.csv").write_text("label;x;y\n" + "".join(f"{int(x > y)};{x:.2f};{y:.2f}\n" for x, y in rows))
    Path("texts.csv").write_text("id,text\na,the same old words\nb,the same old words\n")
    events = (f"{'ab'[n % 2]};{int(x > 5) ^ n % 2};{x:.2f};{y:.0f}\n" for n, (x, y) in enumerate(rows))
    Path("log.csv").write_text("action;reward;x;y\n" + "".join(events))
    session = Session(inline, Options())
    svm.save(svm.train("table.csv", session=session), "svm.npz")
    bandit.replay("log.csv", save_to="policy.npz", repeats=1, session=session)
    return session


def unsuitable(name):
    return Options(**{name: UNSUITABLE.get(name, "nowhere")})


def test_every_function_that_takes_options_is_tried_here():
    public = [getattr(job, name) for job in (svm, kmeans, lsh, bandit, imtrends) for name in job.__all__]
    functions = [item for item in public if inspect.isfunction(item) or item is bandit.Recommender]
    takers = {function for function in functions if "options" in inspect.signature(function).parameters}
    assert takers == {*CALLS, *REFUSING_CALLS, lsh.remove, lsh.unique}  # `unique` only calls `duplicates`.


@pytest.mark.parametrize("function", CALLS, ids=lambda function: f"{function.__module__}.{function.__name__}")
def test_each_option_is_heeded_or_refused(session, function):
    call = CALLS[function]
    usual = call(session=session)
    ignored = []
    for name in OTHER_OPTIONS:
        with suppress(InputError):
            if call(options=unsuitable(name), session=session) == usual:
                ignored.append(name)
    assert not ignored


def test_the_calls_that_read_no_table_refuse_its_options(session):
    imtrends.build(FIXTURES / "crawl.warc.gz", "trends", session=session)
    for call in REFUSING_CALLS.values():
        for name in OTHER_OPTIONS:
            with pytest.raises(InputError, match=f"`{name}` would have no effect"):
                call(options=unsuitable(name), session=session)


def test_removing_from_an_index_refuses_the_options_of_features(session):
    lsh.pairs(FIXTURES / "corpus.jsonl", index="index", update=True, session=session)
    for name in set(OTHER_OPTIONS) - set(UNSUITABLE):
        with pytest.raises(InputError, match="would have no effect"):
            lsh.remove(FIXTURES / "corpus.jsonl", "index", options=unsuitable(name), session=session)


def test_a_sessions_options_are_not_ignored_either(session):
    with pytest.raises(InputError, match="`weight_column` would have no effect"):
        svm.score("svm.npz", "table.csv", session=replace(session, options=Options(weight_column="x")))
    with pytest.raises(InputError, match="not both"):
        kmeans.fit(
            "table.csv",
            kmeans.Settings(k=1),
            Options(weight_column="x"),
            weights=np.ones(40),
            session=session,
        )


def test_the_options_that_named_a_models_text_may_be_given_again(session):
    options = Options(label_column="churn", text_column="remark")
    model = svm.train(FIXTURES / "customers.csv", options=options, session=session)
    assert svm.score(model, FIXTURES / "customers.csv", options=options, session=session).accuracy > 0.5
