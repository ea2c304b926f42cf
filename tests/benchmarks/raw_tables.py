"""svm's quality on raw tables and short texts beside scikit-learn's. dmtool is told only the label and the task.

The data folder must have clones of these repositories of GitHub, each in a folder of its own name: pyduan/amazonaccess,
selva86/datasets, mwaskom/seaborn-data, cardiffnlp/tweeteval and PolyAI-LDN/task-specific-datasets.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

from dmtool.api import svm
from dmtool.options import Options

SPLITS = 3

# Each table has its path, its label's column and its task.
RAW_TABLES = {
    "Amazon access": ("amazonaccess/data/train.csv", "ACTION", "classification"),
    "Bank churn": ("datasets/Churn_Modelling.csv", "Exited", "classification"),
    "Adult": ("datasets/adultTrain.csv", "class", "classification"),
    "Bank marketing": ("datasets/bank_marketing_test.csv", "y", "classification"),
    "German credit": ("datasets/GermanCredit.csv", "credit_risk", "classification"),
    "Titanic": ("seaborn-data/raw/titanic.csv", "survived", "classification"),
    "Soybean": ("datasets/Soybean.csv", "Class", "classification"),
    "Sacramento houses": ("datasets/Sacramento.csv", "price", "regression"),
    "Life expectancy": ("datasets/Life_Expectancy_Data.csv", "Life expectancy ", "regression"),
    "Auto MPG": ("seaborn-data/mpg.csv", "mpg", "regression"),
    "Diamonds": ("seaborn-data/diamonds.csv", "price", "regression"),
}
METRIC_NAMES = {"auc": "AUC", "accuracy": "Accuracy", "r2": "R²"}


def dmtool_figure(cells, label, task, trained, tested, metric):
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        cells.iloc[trained].to_csv(train, index=False)
        cells.iloc[tested].to_csv(test, index=False)
        options = Options(label_column=label.strip(), workers=1)
        model = svm.train(train, None, svm.Settings(task=task), options)
        return getattr(svm.score(model, test, options=options), metric)


def peer_figure(frame, label, task, trained, tested, metric):
    """Numbers are filled with the median and standardised, and all other columns are one-hot."""
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    learner = LinearSVC()
    if task == "regression":
        learner = TransformedTargetRegressor(
            LinearSVR(loss="squared_epsilon_insensitive", dual=False), transformer=StandardScaler()
        )
    rows, labels = frame.drop(columns=label), frame[label]
    model = make_pipeline(encoder, learner).fit(rows.iloc[trained], labels.iloc[trained])
    if metric == "auc":
        return roc_auc_score(labels.iloc[tested], model.decision_function(rows.iloc[tested]))
    return model.score(rows.iloc[tested], labels.iloc[tested])


def compare(path, label, task):
    """Return the cells of one table's line: its rows, its metric, and both programs' means over the same splits."""
    frame = pd.read_csv(path)
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)  # dmtool gets them as they are spelled.
    is_regression = task == "regression"
    metric = "r2" if is_regression else "auc" if frame[label].nunique() == 2 else "accuracy"

    figures = []
    for seed in range(SPLITS):
        strata = None if is_regression else frame[label]
        rows = train_test_split(np.arange(len(frame)), test_size=0.25, random_state=seed, stratify=strata)
        figures.append(
            [dmtool_figure(cells, label, task, *rows, metric), peer_figure(frame, label, task, *rows, metric)]
        )
    ours, peers = np.mean(figures, axis=0)
    return f"{len(frame):,} | {METRIC_NAMES[metric]} | {ours:.3f} | {peers:.3f}"


def table_quality():
    lines = ["| Table | Rows | Figure | dmtool | scikit-learn |", "| --- | --: | --- | --: | --: |"]
    with warnings.catch_warnings(action="ignore"):
        lines += [f"| {name} | {compare(*table)} |" for name, table in RAW_TABLES.items()]
    return "\n".join(lines)


def tweets(kind, part):
    texts, labels = (
        Path(f"tweeteval/datasets/{kind}/{part}_{column}.txt").read_text("utf-8").split("\n")[:-1]
        for column in ("text", "labels")
    )
    return pd.DataFrame({"label": labels, "text": texts})


def banking(part):
    frame = pd.read_csv(f"task-specific-datasets/banking_data/{part}.csv")
    return frame.rename(columns={"category": "label"})


def text_quality():
    sets = {
        "Banking77": [banking(part) for part in ("train", "test")],
        "Offensive tweets": [tweets("offensive", part) for part in ("train", "test")],
        "Emotions in tweets": [tweets("emotion", part) for part in ("train", "test")],
        "Irony in tweets": [tweets("irony", part) for part in ("train", "test")],
    }
    lines = ["| Texts | Training rows | Classes | dmtool | scikit-learn |", "| --- | --: | --: | --: | --: |"]
    for name, (train, test) in sets.items():
        with warnings.catch_warnings(action="ignore"):
            ours = svm.score(svm.train(train), test).accuracy
        peer = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC()).fit(train.text, train.label)
        peers = peer.score(test.text, test.label)
        lines.append(f"| {name} | {len(train):,} | {train.label.nunique()} | {ours:.3f} | {peers:.3f} |")
    return "\n".join(lines)


TABLES = {"svm-quality-of-tables": table_quality, "svm-quality-of-texts": text_quality}
