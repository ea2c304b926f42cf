"""`dmtool.sklearn` beside scikit-learn's own estimators, as calls within one process."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import cluster, svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dmtool.sklearn import SVC, SVR, KMeans

DIMENSIONS = 32
CLUSTERS = 20


def milliseconds(call):
    """The median of as many calls as fit into two seconds, after one that is not counted if it is short."""
    times = []
    while sum(times) < 2 and len(times) < 500:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times[1:] or times)


def line(name, ours, theirs, quality=""):
    our_time, their_time = milliseconds(ours), milliseconds(theirs)
    return f"| {name} | {our_time:,.2f} | {their_time:,.2f} | {their_time / our_time:.2f}× | {quality} |"


def data(count):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLUSTERS, DIMENSIONS))
    rows = centres[rng.integers(CLUSTERS, size=2 * count)] + rng.normal(size=(2 * count, DIMENSIONS))
    numbers = rows @ rng.normal(size=DIMENSIONS) + 3 * rng.normal(size=2 * count)
    return rows, numbers


def pairs_for(numbers):
    linear_svr = svm.LinearSVR(loss="squared_epsilon_insensitive", dual=False)
    return [
        ("SVC", SVC(), svm.LinearSVC(), numbers > np.median(numbers)),
        ("SVR", SVR(), linear_svr, numbers),
        ("KMeans", KMeans(CLUSTERS), cluster.KMeans(CLUSTERS, random_state=0), numbers),
    ]


def one_row_from_a_table():
    rows, numbers = data(1000)
    table = pd.DataFrame(rows[:, :6], columns=list("abcdef")).assign(
        plan=np.resize(["x", "y", "z"], len(rows))
    )
    table.loc[::9, "a"] = np.nan
    for_numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((for_numbers, list("abcdef")), (OneHotEncoder(), ["plan"]))
    theirs = make_pipeline(columns, svm.LinearSVC()).fit(table, numbers > 0)
    ours = SVC().fit(table, numbers > 0)
    row = table[1:2]
    record = row.iloc[0].to_dict()
    return [
        line("SVC, one row of a frame", partial(ours.predict, row), partial(theirs.predict, row)),
        line("SVC, one dict", partial(ours.predict, record), lambda: theirs.predict(pd.DataFrame([record]))),
    ]


def table():
    warnings.simplefilter("ignore")
    lines = [
        "| Call | dmtool, ms | scikit-learn, ms | Speed | Score, dmtool's first |",
        "| --- | --: | --: | --: | --- |",
    ]
    lines += one_row_from_a_table()
    for count in (1000, 100_000, 1_000_000):
        rows, numbers = data(count)
        for name, ours, theirs, labels in pairs_for(numbers):
            fits = [partial(model.fit, rows[:count], labels[:count]) for model in (ours, theirs)]
            scores = [fit().score(rows[count:], labels[count:]) for fit in fits]
            if name == "KMeans":
                scores = [-score / count for score in scores]
            lines.append(line(f"{name}, fit {count:,}", *fits, "; ".join(f"{score:.4g}" for score in scores)))
            for size in (1, count) if count == 1000 else (count,):
                predictions = [partial(model.predict, rows[:size]) for model in (ours, theirs)]
                lines.append(line(f"{name}, predict {size:,}", *predictions))
    return "\n".join(lines)


TABLES = {"estimators": table}
