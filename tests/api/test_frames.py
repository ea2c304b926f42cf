"""Tables and columns of pandas, Polars and Arrow give what the same data in a file does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from dmtool.api import InputError, Options, bandit, kmeans, lsh, svm

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 200))
TABLE = {"id": np.arange(200) * 1000, "x": X, "y": Y, "label": np.where(X > 0, "right", "left")}
INLINE = Options(workers=1)

pytestmark = pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)


def columns(*names):
    return {name: TABLE[name] for name in names}


def saved(folder, table):
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def test_kmeans_leaves_the_id_out(frame, tmp_path):
    table, settings = columns("id", "x", "y"), kmeans.Settings(k=3)
    fitted = kmeans.fit(frame(table), settings, INLINE)
    assert np.array_equal(fitted.centres, kmeans.fit(saved(tmp_path, table), settings, INLINE).centres)
    assert np.array_equal(kmeans.assign(fitted, frame(columns("y", "x")), INLINE).labels, fitted.labels)


def test_svm_matches_columns_by_name(frame, tmp_path):
    expected = svm.predict(svm.train(saved(tmp_path, TABLE), options=INLINE), saved(tmp_path, TABLE), INLINE)
    assert np.mean(expected == TABLE["label"]) > 0.95
    for data in [(frame(TABLE),), (frame(columns("x", "y")), frame(TABLE)["label"])]:
        model = svm.train(*data, options=INLINE)
        assert list(svm.predict(model, frame(columns("y", "id", "x")), INLINE)) == list(expected)
    with pytest.raises(InputError, match="no column 'y'") as refusal:
        svm.predict(model, frame(columns("x")), INLINE)
    assert "--" not in str(refusal.value)


def test_svm_takes_labels_of_numbers_from_their_table(frame):
    table = frame(columns("x", "y") | {"won": (X > 0).astype(int)})
    model = svm.train(table, options=Options(workers=1, label_column="won"))
    assert svm.predict(model, [[3, 0]], INLINE).tolist() == [1]
    if hasattr(table["won"], "name"):
        assert svm.predict(svm.train(table, table["won"], options=INLINE), [[3, 0]], INLINE).tolist() == [1]


def test_a_matrix_starts_at_the_first_index_of_the_training_file(frame, tmp_path):
    for is_zero_based in (True, False):
        dump_svmlight_file(np.c_[X, Y], X > 0, str(tmp_path / "train"), zero_based=is_zero_based)
        rows, _ = load_svmlight_file(tmp_path / "train", zero_based=is_zero_based)
        model = svm.train(tmp_path / "train", options=INLINE)
        for data in (rows, frame(columns("x", "y"))):
            assert list(svm.predict(model, data, INLINE)) == list(
                svm.predict(model, tmp_path / "train", INLINE)
            )


def test_lsh_reads_the_texts_and_not_the_name(frame):
    table = frame({"text": ["owl", "fox", "owl"]})
    assert lsh.duplicates(table, options=INLINE) == lsh.duplicates(table["text"], options=INLINE) == {2: 0}
    assert len(lsh.pairs(table, options=INLINE, against=table)) == 5
    for data in (lsh.Texts(table), lsh.Texts(table["text"])):
        assert lsh.duplicates(data, options=INLINE) == {2: 0}


def test_bandit_replays_a_table(frame, tmp_path):
    log = {"x": X, "action": RANDOM.choice(["a", "b"], 200), "click": (Y > 0).astype(int)}
    assert (
        bandit.replay(frame(log), options=INLINE).ctr
        == bandit.replay(saved(tmp_path, log), options=INLINE).ctr
    )


def test_bandit_makes_a_log_of_a_table_and_answers_its_rows(frame, tmp_path):
    table = columns("label", "x", "y")
    bandit.simulate(tmp_path / "log.csv", options=INLINE, table=frame(table))
    bandit.simulate(tmp_path / "same.csv", options=INLINE, table=saved(tmp_path, table))
    assert (tmp_path / "log.csv").read_text() == (tmp_path / "same.csv").read_text()

    bandit.replay(tmp_path / "log.csv", options=INLINE, save_to=tmp_path / "policy.npz")
    requests = frame({"constant": [1, 1], "x": [3.0, -3.0], "y": [0.0, 0.0]})
    answers = bandit.recommend(tmp_path / "policy.npz", requests, seed=0)
    assert [answer.article for answer in answers] == ["right", "left"]
