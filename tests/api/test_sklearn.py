"""`dmtool.sklearn`, by scikit-learn's own checks and in its pipelines and searches."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from dmtool.api import svm
from dmtool.sklearn import SVC, SVR, KMeans

pytestmark = pytest.mark.filterwarnings("ignore::dmtool.api.DmtoolWarning")


def checks_that_cannot_apply(estimator):
    """docs/python.md lists the same."""
    reason = "A weight counts as so many copies, but the random draws follow the rows, and differ with their number."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [SVC(), SVR(), KMeans(n_clusters=2)], expected_failed_checks=checks_that_cannot_apply
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def tickets(count=240):
    rng = np.random.default_rng(0)
    is_urgent = np.arange(count) % 2 == 0
    table = {
        "age": np.where(rng.random(count) < 0.2, np.nan, rng.normal(40, 9, count)),
        "plan": rng.choice(["basic", "pro", None], count),
        "note": [
            f"the {'server is down' if urgent else 'logo looks odd'} {rng.integers(99)}"
            for urgent in is_urgent
        ],
    }
    return pd.DataFrame(table, index=rng.permutation(count)), is_urgent


@pytest.mark.slow
def test_a_raw_frame_goes_through_a_parallel_search_and_a_pickle():
    table, is_urgent = tickets()
    labels = np.where(is_urgent, "NA", "na")  # dmtool's reader would take these for gaps.
    pipeline = make_pipeline(FunctionTransformer(), SVC(text_columns=["note"]))
    search = GridSearchCV(pipeline, {"svc__C": [0.1, 1]}, cv=2, n_jobs=2, error_score="raise").fit(
        table, labels
    )
    assert search.best_score_ == 1

    model = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
    assert model.predict(table[["note", "plan", "age"]]).tolist() == labels.tolist()
    assert model.predict({"age": None, "plan": "pro", "note": "server down"}).tolist() == ["NA"]
    assert model.predict(pl.from_pandas(table).lazy()).tolist() == labels.tolist()
    assert model.classes_[model.predict_proba(table).argmax(axis=1)].tolist() == labels.tolist()
    assert ((model.decision_function(table) > 0) == (labels == "na")).all()


def test_regression_and_clustering_take_a_raw_frame():
    table, is_urgent = tickets()
    assert SVR(text_columns="note").fit(table, 10.0 * is_urgent).score(table, 10.0 * is_urgent) > 0.95
    clustering = clone(KMeans(2, text_columns="note")).fit(table[["note"]])
    assert len(set(zip(clustering.labels_, is_urgent, strict=True))) == 2
    assert clustering.score(table) == pytest.approx(-clustering.inertia_)
    assert np.array_equal(clustering.predict(table), clustering.labels_)


@pytest.mark.parametrize("class_count", [2, 3])
def test_the_likeliest_class_is_predicted_and_the_probabilities_are_the_apis(class_count):
    rng = np.random.default_rng(0)
    labels = rng.choice(class_count, 400, p=[0.9, 0.1] if class_count == 2 else [0.8, 0.15, 0.05])
    rows = rng.normal(size=(400, 3)) + np.eye(3)[labels]
    model = SVC().fit(rows, labels)
    assert model.predict_proba(rows) == pytest.approx(
        svm.probabilities(svm.train(rows, labels), rows), abs=1e-5
    )
    assert np.array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))
    assert SVC(class_weight="balanced").fit(rows, labels).predict(rows).mean() > model.predict(rows).mean()


def test_many_classes_keep_their_order():
    labels = np.repeat(np.arange(12), 10)
    rows = np.eye(12)[labels]
    model = SVC().fit(rows, labels * 5)
    assert np.array_equal(model.predict(rows), labels * 5)
    assert np.array_equal(svm.predict(model.model_, rows), labels * 5)
    with pytest.raises(ValueError, match="class_weight"):
        SVC(class_weight={1: 3}).fit(rows, labels * 5)
    assert np.array_equal(model.predict_proba(rows).argmax(axis=1), labels)
    assert np.array_equal(model.decision_function(rows).argmax(axis=1), labels)


def test_a_series_of_text_and_a_series_as_one_row():
    texts = pd.Series(
        ["my parcel is late again", "the parcel is lost again", "reset my password now", "a new password now"]
        * 5
    )
    labels = ["post", "post", "login", "login"] * 5
    assert SVC().fit(texts, labels).predict(texts[:4]).tolist() == labels[:4]
    frame = pd.DataFrame({"x": [0, 1, 8, 9], "plan": list("aabb")})
    assert SVC().fit(frame, [0, 0, 1, 1]).predict(frame.iloc[3]).tolist() == [1]


@pytest.mark.parametrize("column_of", [list, np.array, lambda texts: np.array(texts, object)])
def test_a_list_or_an_array_of_strings_is_a_column_of_text(column_of):
    texts = ["my parcel is late again", "the parcel is lost again", "reset my password now"] * 6
    labels = [0, 0, 1] * 6
    series = pd.Series(texts, name="note")
    for estimator in (SVC(), SVR(), KMeans(2)):
        of_series = clone(estimator).fit(series, labels)
        expected = of_series.predict(series)
        assert np.array_equal(of_series.predict(column_of(texts)), expected)
        assert np.array_equal(estimator.fit(column_of(texts), labels).predict(column_of(texts)), expected)
    with pytest.raises(ValueError, match=r"2D array|string to float"):
        SVC().fit([[0, 0], [1, 1]], [0, 1]).predict(column_of(texts))


def test_an_array_of_strings_may_have_gaps():
    texts = np.array([np.nan, *["my parcel is late again", "reset my password now"] * 6], object)
    assert SVC().fit(texts, [0, *[0, 1] * 6]).predict(texts[1:3]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("estimator", "name"),
    [(SVC(C=-1), "C"), (SVR(max_iter=0), "max_iter"), (KMeans(1, max_iter=-1), "max_iter")],
)
def test_a_refusal_names_the_estimators_parameter(estimator, name):
    with pytest.raises(ValueError, match=f"`{name}`"):
        estimator.fit([[0], [1]], [0, 1])
