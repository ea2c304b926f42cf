"""What a user of pandas, Polars or a notebook expects of the API."""

import datetime
import pickle
import tempfile
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from dmtool.api import (
    ConvergenceWarning,
    DmtoolWarning,
    InputError,
    Options,
    bandit,
    imtrends,
    kmeans,
    lsh,
    notebook,
    open_session,
    svm,
    to_frame,
)
from dmtool.engine import memory_files
from tests.crawls import encoded, photograph

TEXTS = ["an owl sat on the old oak", "a fox ran down the hill", "An owl sat on the old oak"]
DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize("ids", [[7, -8, 2**60], [0.5, 2.0, 1e20], ["007", "8", "9"], DAYS], ids=repr)
@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_ids_keep_their_type(frame_of, ids):
    found = lsh.duplicates(frame_of({"id": ids, "text": TEXTS}))
    assert found == {ids[2]: ids[0]} and type(next(iter(found))) is type(ids[2])


def test_a_pandas_index_is_the_id_where_there_is_no_other():
    frame = pd.DataFrame({"text": TEXTS}, index=[30, 20, 10])
    assert lsh.duplicates(frame) == lsh.duplicates(frame.text) == {10: 30}
    assert (
        lsh.duplicates(frame.reset_index(drop=True))
        == lsh.duplicates(pl.DataFrame({"text": TEXTS}))
        == {2: 0}
    )
    theirs = pd.DataFrame({"text": TEXTS[1:2], "code": [5]})
    (pair,) = lsh.pairs(frame, lsh.Settings(against_id_field="code"), against=theirs)
    assert (pair.id_a, pair.id_b) == (20, 5)


def test_an_index_that_repeats_is_refused_as_ids():
    with pytest.raises(InputError, match="reset_index"):
        lsh.duplicates(pd.DataFrame({"text": TEXTS}, index=[0, 1, 0]))


def test_a_series_and_a_frame_of_one_column_stand_for_each_other():
    table = pd.DataFrame({"note": TEXTS * 2})
    labels = ["owl", "fox", "owl"] * 2
    for model in (svm.train(table, labels), svm.train(table.note, labels)):
        for rows in (table, table.note, pl.Series("other", TEXTS * 2)):
            assert svm.predict(model, rows).tolist() == labels


def test_unique_gives_the_callers_kind_even_if_ids_repeat():
    columns = {"id": [1, 1, 1], "text": TEXTS}
    frame = pd.DataFrame(columns, index=["x", "x", "z"])
    pd.testing.assert_frame_equal(lsh.unique(frame), frame[:2])
    pd.testing.assert_series_equal(lsh.unique(frame.text), frame.text[:2])
    assert lsh.unique(pl.DataFrame(columns)).equals(pl.DataFrame(columns)[:2])
    assert lsh.unique(pl.LazyFrame(columns)).collect().equals(pl.DataFrame(columns)[:2])
    assert lsh.unique(pa.table(columns)) == pa.table(columns)[:2]
    assert lsh.unique(frame, lsh.Settings(measure="jaccard"), against=frame[:1]).text.tolist() == TEXTS[1:2]

    vectors = np.array([[3.0, 4], [4, 0], [6, 8]])
    assert np.array_equal(lsh.unique(vectors), vectors[:2])
    assert len(lsh.unique(pd.Series(list(vectors)))) == 2


def test_every_table_can_be_had_as_a_frame():
    pairs = lsh.pairs(pl.DataFrame({"text": TEXTS}))
    assert to_frame(pairs).equals(pl.DataFrame({"id_a": [0], "id_b": [2], "jaccard": [1.0]}))
    assert list(to_frame(lsh.pairs(lsh.Texts(TEXTS[:2])))) == ["id_a", "id_b", "jaccard"]
    assert to_frame(lsh.duplicates(lsh.Texts(TEXTS)), "pyarrow").to_pylist() == [
        {"member_id": 2, "kept_id": 0}
    ]

    rows = np.array([[0], [1], [2], [7], [8], [9]])
    labels = [0, 0, 0, 1, 1, 1]
    clustering = kmeans.fit(rows, [2, 3])
    log = bandit.Events(users=[[1]] * 4, actions=["a"] * 4, rewards=[1, 0, 0, 0])
    columns_by_result = [
        (clustering, "cluster"),
        (clustering.trials, "silhouette"),
        (kmeans.explain(clustering, rows), "overall_mean"),
        (svm.explain(svm.train(rows, labels)), "weight"),
        (svm.tune(rows, labels, c=[1, 2], folds=2), "accuracy"),
        (bandit.compare(log, [bandit.Settings("random")]).estimates, "ctr"),
    ]
    for result, column in columns_by_result:
        assert column in to_frame(result) and column in to_frame(result, like=pl.DataFrame())
        assert len(repr(result)) < 600


def test_doubts_are_warnings_at_the_callers_line_and_other_notes_are_not():
    table = pd.DataFrame({"x": [0, 1, None, 8, 9, 10], "name": list("abcdef"), "label": [0, 0, 0, 1, 1, 1]})
    with warnings.catch_warnings(action="error"):
        assert "Gaps were filled" in svm.train(table.drop(columns="name")).outcome.notes[0]

    with pytest.warns(DmtoolWarning, match="shorter than a shingle.*`preset` names") as caught:
        found = lsh.duplicates(lsh.Texts(["owl", "fox", "Owl"]))
    assert [warning.filename for warning in caught] == [__file__]
    assert "shorter than a shingle" in pickle.loads(pickle.dumps(found)).outcome.notes[0]
    with pytest.warns(ConvergenceWarning):
        kmeans.fit(np.random.default_rng(0).normal(size=(500, 3)), kmeans.Settings(9, "lloyd", max_iter=1))


def test_models_are_saved_loaded_and_passed_in_every_form(tmp_path):
    rows = np.array([[0, 0], [1, 0], [2, 1], [7, 9], [8, 9], [9, 8]])
    clustering = kmeans.fit(rows, 2)
    kmeans.save(clustering, tmp_path / "centres.npz")
    for model in (
        clustering,
        clustering.model,
        tmp_path / "centres.npz",
        kmeans.load(tmp_path / "centres.npz"),
    ):
        assert np.array_equal(kmeans.assign(model, rows).labels, clustering.labels)
        assert np.array_equal(kmeans.predict(model, rows), clustering.labels)

    tuning = svm.tune(rows, list("aaabbb"), c=[1], folds=2, refit=True)
    svm.save(tuning, tmp_path / "svm.npz")
    for model in (tuning, tuning.model, tmp_path / "svm.npz", svm.load(tmp_path / "svm.npz")):
        assert svm.predict(model, rows).tolist() == list("aaabbb")
    with pytest.raises(InputError, match="expected a model"):
        svm.predict(rows, tuning)
    with pytest.raises(InputError, match="expected k"):
        kmeans.fit(rows, "two")


def test_one_row_may_come_in_any_form():
    table = pd.DataFrame(
        {"age": [20, 25, 30, 60, 65, 70], "plan": list("aaabbb"), "label": [True] * 3 + [False] * 3}
    )
    model = svm.train(table)
    assert svm.predict(model, table).tolist() == table.label.tolist()
    row = {"plan": "b", "age": 64}
    for given_row in (
        row,
        [row],
        [64, "b"],
        {"plan": ["b"], "age": [64]},
        table.iloc[4],
        pl.LazyFrame([row]),
    ):
        assert svm.predict(model, given_row).tolist() == [False]
    assert kmeans.predict(kmeans.fit(table, 2), table.iloc[4]).shape == (1,)
    assert svm.predict(svm.train([[0, 0], [9, 9]], ["low", "high"]), [8, 8]).tolist() == ["high"]


def test_vectors_in_a_series_and_an_unused_mixed_column_are_taken():
    vectors = pd.Series([np.array([0.0, 1]), np.array([0.0, 2]), np.array([9.0, 9])])
    assert kmeans.fit(vectors, 2).cost == pytest.approx(1 / 6)
    frame = pd.DataFrame({"text": TEXTS, "extra": [[1, 2], {"a": 1}, object()]})
    assert lsh.duplicates(frame) == {2: 0}


@pytest.fixture(scope="module")
def fitted_models():
    rows = np.random.default_rng(0).normal(3, 2, (200, 4))
    labels = (rows[:, 0] // 2).astype(int).clip(0, 2)
    classifiers = [svm.train(rows, labels, svm.Settings(kernel=kernel)) for kernel in ("linear", "rbf")]
    choices = [{}, {"scale": True}, {"metric": "cosine"}]
    return classifiers, [kmeans.fit(rows, kmeans.Settings(5, **choice)) for choice in choices]


@given(st.integers(1, 9), st.sampled_from(["f4", "f8", "i2", "i8", "?"]), st.integers(0, 99))
def test_a_small_array_gets_the_answers_that_the_engine_gives(fitted_models, count, dtype, seed):
    rows = np.random.default_rng(seed).normal(3, 2, (count, 4)).astype(dtype)
    classifiers, clusterings = fitted_models
    with open_session(Options(workers=1)) as session:
        for model in classifiers:
            assert np.array_equal(svm.scores(model, rows), svm.scores(model, rows, session=session))
        for model in clusterings:
            assert np.array_equal(kmeans.predict(model, rows), kmeans.predict(model, rows, session=session))


def test_a_large_array_does_too_and_its_faults_are_the_readers(fitted_models):
    rows = np.random.default_rng(1).normal(3, 2, (600_000, 4))
    (classifier, _), clusterings = fitted_models
    with open_session(Options(workers=1)) as session:
        assert np.allclose(
            svm.scores(classifier, rows), svm.scores(classifier, rows, session=session), atol=1e-4
        )
        for model in clusterings:
            assert np.array_equal(kmeans.predict(model, rows), kmeans.predict(model, rows, session=session))
        rows[500_000, 2] = np.nan
        assert np.array_equal(svm.predict(classifier, rows), svm.predict(classifier, rows, session=session))
    for model in clusterings:
        with pytest.raises(InputError, match=r"row 500,?001"):
            kmeans.predict(model, rows)


def test_pictures_in_memory_are_grouped_with_their_cropped_copies():
    pixels = [np.asarray(photograph(seed)) for seed in range(3)]
    pictures = [pixels[0], pixels[1], pixels[0][20:, :290], encoded(photograph(1)), pixels[2][:4, :4]]
    first, second, cropped, again, tiny = imtrends.group(pictures)
    assert first == cropped != second == again and tiny == -1


def test_long_work_shows_a_line_in_a_notebook_and_clears_it(monkeypatch):
    import IPython.display

    shown = []

    class Line:
        def update(self, content, raw):
            shown.append(content["text/plain"])

    monkeypatch.setattr(IPython, "get_ipython", lambda: type("Shell", (), {"kernel": None}))
    monkeypatch.setattr(IPython.display, "display", lambda content, **options: Line())
    kmeans.fit([[0], [1], [9]], 2)
    assert shown == []

    monkeypatch.setattr(notebook, "QUIET_SECONDS", 0)
    monkeypatch.setattr(notebook, "REFRESH_SECONDS", 0)
    kmeans.fit([[0], [1], [9]], 2)
    assert "Reading: 100%" in shown and shown[-1] == ""


def test_codes_that_differ_in_a_final_zero_are_two_classes():
    frame = pd.DataFrame({"x": [0, 1, 10, 11, 20, 21], "label": ["1.1", "1.1", "1.10", "1.10", "2", "2.0"]})
    model = svm.train(frame, settings=svm.Settings(kernel="rbf", c=100))
    assert svm.predict(model, frame).tolist() == ["1.1", "1.1", "1.10", "1.10", "2", "2"]
    assert svm.score(model, frame).accuracy == 1


def test_columns_may_be_named_in_a_list():
    frame = pd.DataFrame({"title": TEXTS, "body": TEXTS, "x": [1, 2, 3]})
    assert lsh.duplicates(frame, lsh.Settings(text_field=["title", "body"])) == {2: 0}
    assert Options(columns=frame.columns[:2]) == Options(columns="title,body")
    with pytest.raises(InputError, match="named by strings"):
        Options(columns=[0, 1])


def test_the_frame_of_a_clustering_lines_up_with_the_callers():
    frame = pd.DataFrame({"x": [0, 9, 1], "y": [0, 9, 1]}, index=[30, 10, 20])
    joined = frame.join(to_frame(kmeans.fit(frame, 2)))
    assert joined.cluster[30] == joined.cluster[20] != joined.cluster[10]
    assert isinstance(to_frame(kmeans.fit(pl.from_pandas(frame), 2)), pl.DataFrame)


@pytest.mark.parametrize("ids", [[7, -8, 2**60], ["007", "8", "9"]], ids=repr)
@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
def test_the_frame_of_a_clustering_has_the_ids_in_their_own_type(frame_of, ids):
    fitted = kmeans.fit(frame_of({"x": [0, 9, 1], "key": ids}), 2, Options(id_column="key"))
    assigned = kmeans.assign(fitted, frame_of({"key": ids[::-1], "x": [1, 9, 0]}))
    assert to_frame(pickle.loads(pickle.dumps(fitted)), "pyarrow")["id"].to_pylist() == ids
    assert to_frame(assigned, "pyarrow")["id"].to_pylist() == ids[::-1]


@pytest.mark.filterwarnings("ignore::dmtool.api.DmtoolWarning")
def test_the_ids_of_a_file_outlast_the_call_and_a_bad_record_has_none(tmp_path):
    (tmp_path / "points.csv").write_text("id,x\n007,0\nb,1,2,3\nc,9\nd,1\n")
    clustering = kmeans.fit(tmp_path / "points.csv", 2, Options(skip_bad=True, workers=1))
    table = to_frame(pickle.loads(pickle.dumps(clustering)), "pyarrow")
    assert table["id"].to_pylist() == ["007", None, "c", "d"]
    assert table["cluster"].to_pylist()[1] == -1


def test_a_clustering_has_no_column_of_ids_for_an_array_or_an_index():
    indexed = pd.DataFrame({"x": [0, 9, 1]}, index=pd.Index([30, 10, 20], name="id"))
    for rows in (indexed, indexed.rename_axis(None), indexed.to_numpy()):
        assert list(to_frame(kmeans.fit(rows, 2))) == ["cluster", "squared_distance"]


def test_one_row_of_a_lone_vector():
    frame = pd.DataFrame({"vector": [[0.0, 0], [1, 0], [9, 9], [8, 9]]})
    model = svm.train(frame, [0, 0, 1, 1])
    assert svm.predict(model, {"vector": [9, 8]}).tolist() == [1]


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("width", [3, 400])
def test_the_least_distance_to_a_centre_is_the_assigned_one(width, scale):
    rows = scipy.sparse.random(200, width, density=2 / width, format="csr", random_state=0)
    clustering = kmeans.fit(rows, kmeans.Settings(4, scale=scale))
    distances = kmeans.distances(clustering, rows)
    assert distances.shape == (200, 4)
    assert distances.min(axis=1) ** 2 == pytest.approx(clustering.squared_distances, abs=1e-6)


def test_small_data_makes_no_file_and_gives_the_same_result(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    labels = rows[:, 0] > 0
    on_disk = svm.train(rows, labels, options=Options(workers=2)), kmeans.fit(rows, 3, Options(workers=2))

    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    assert svm.train(rows, labels).to_bytes() == on_disk[0].to_bytes()
    assert (kmeans.fit(rows, 3).centres == on_disk[1].centres).all()
    assert not memory_files._files


def test_a_recommender_stands_for_its_model(tmp_path):
    log = bandit.Events(users=[[1]] * 40, actions=["a", "b"] * 20, rewards=[1, 0] * 20)
    assert bandit.replay(log, save_to=tmp_path / "first.npz").outcome.sentence
    recommender = bandit.Recommender(tmp_path / "first.npz")
    bandit.update(recommender, log, save_to=tmp_path / "from-memory.npz")
    bandit.update(tmp_path / "first.npz", log, save_to=tmp_path / "from-file.npz")
    assert (tmp_path / "from-memory.npz").read_bytes() == (tmp_path / "from-file.npz").read_bytes()
    assert bandit.recommend(recommender, [{"user": [1]}])[0].article == "a"


def test_one_column_with_gaps_and_an_index_gets_no_needless_note():
    frame = pd.DataFrame({"depth": [100.0, 200, None, 900, 800]}, index=[3, 1, 4, 15, 9])
    assert not [note for note in kmeans.fit(frame, 2).notes if "index" in note or "variance" in note]
    with pytest.raises(InputError, match="pandas, polars, pyarrow"):
        to_frame([], "arrow")
