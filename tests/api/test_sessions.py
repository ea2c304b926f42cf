"""Calls of the API on the caller's session, and the outcomes that they give."""

import os
import pickle
import shutil

import numpy as np
import pytest

from dmtool.api import InputError, Options, Outcome, imtrends, kmeans, lsh, open_session, svm
from dmtool.api.session import session_for
from dmtool.features.read import Examples, read_dataset
from dmtool.io.formats.table import CSV
from tests.support import FIXTURES

RELEASED = FIXTURES / "released" / "9f34366"


def test_a_call_takes_the_options_of_its_session_unless_it_has_its_own():
    with open_session(Options(workers=1, skip_bad=True)) as session:
        with session_for(session, Options()) as call:
            assert call.options.skip_bad and call.engine is session.engine
        with session_for(session, Options(columns="x"), takes=["columns"]) as call:
            assert call.options == Options(columns="x") and call.engine is session.engine
        assert os.path.isdir(session.engine.scratch.folder)


def test_a_call_cannot_move_a_session_to_other_workers():
    with open_session(Options(workers=1)) as session, pytest.raises(InputError, match="open_session"):
        session_for(session, Options(workers=2)).__enter__()


def test_an_input_may_be_rewritten_between_calls(tmp_path):
    path = tmp_path / "rows.npy"
    with open_session(Options(workers=1)) as session:
        for count in (2, 3):
            np.save(path, np.ones((count, 2)))
            with session_for(session, Options()) as call:
                assert len(read_dataset(call.engine, Examples([str(path)], call.options)).matrix) == count


def test_an_outcome_pickles_without_its_charts():
    outcome = Outcome.of("Done.", {"rows": 2}, None, notes=["A note."], draw=lambda page: None)
    copy = pickle.loads(pickle.dumps(outcome))
    assert copy == outcome and copy.figures == {"rows": 2} and copy.draw is None


def test_a_cluster_without_rows_has_no_representative():
    with open_session(Options(workers=1)) as session:
        assigned = kmeans.assign([[0], [10], [99]], [[9], [1]], session=session)
        assert assigned.representatives(CSV)["cluster"].tolist() == [0, 1]


def test_what_needs_an_ended_session_is_refused_and_a_pickle_needs_none():
    with open_session(Options(workers=1)) as session:
        pickled = pickle.dumps(kmeans.assign([[0], [10]], [[9], [1]], session=session))
        unread = kmeans.assign([[0], [10]], [[9], [1]], session=session)
    assert pickle.loads(pickled).labels.tolist() == [1, 0]
    with pytest.raises(InputError, match="session"):
        _ = unread.labels
    with pytest.raises(InputError, match="the session has ended"):
        kmeans.assign([[0]], [[1]], session=session)


@pytest.mark.parametrize(
    ("call", "command"),
    [
        (
            lambda output: svm.predict(RELEASED / "svm-table.npz", RELEASED / "customers.csv", output=output),
            ["svm", "predict", RELEASED / "svm-table.npz", RELEASED / "customers.csv"],
        ),
        (
            lambda output: kmeans.fit(RELEASED / "points.csv", kmeans.Settings(k=2), output=output),
            ["kmeans", "fit", RELEASED / "points.csv", "-k", 2],
        ),
        (
            lambda output: lsh.search(FIXTURES / "notes.jsonl", output=output),
            ["lsh", FIXTURES / "notes.jsonl"],
        ),
        (
            lambda output: imtrends.top(RELEASED / "trends", output=output),
            ["imtrends", "top", RELEASED / "trends"],
        ),
        (
            lambda output: imtrends.members(RELEASED / "trends", output=output),
            ["imtrends", "members", RELEASED / "trends"],
        ),
        (
            lambda output: imtrends.search(RELEASED / "trends", [RELEASED / "query.jpg"], output=output),
            ["imtrends", "search", RELEASED / "trends", RELEASED / "query.jpg"],
        ),
    ],
    ids=["predict", "fit", "lsh", "top", "members", "search"],
)
@pytest.mark.slow
def test_a_call_writes_and_says_what_its_command_does(cli, call, command):
    outcome = call(cli.folder / "call.csv").outcome
    summary = cli.summary(*command, "-o", "command.csv")
    assert (cli.folder / "call.csv").read_text() == (cli.folder / "command.csv").read_text() != ""
    assert (outcome.sentence, outcome.notes) == (summary["result"], summary["notes"])
    assert outcome.figures.items() <= summary.items()


def test_a_call_does_not_write_over_its_input(tmp_path):
    rows = shutil.copy(RELEASED / "customers.csv", tmp_path)
    for given in (rows, tmp_path):
        with pytest.raises(InputError, match="also an input"):
            svm.predict(RELEASED / "svm-table.npz", given, output=rows)
    assert (tmp_path / "customers.csv").read_bytes() == (RELEASED / "customers.csv").read_bytes()
