"""Calls of the API on the caller's session, and the outcomes that they give."""

import os
import pickle

import numpy as np
import pytest

from dmtool.api import InputError, Options, Outcome, kmeans, open_session
from dmtool.api.session import session_for
from dmtool.features.read import Examples, read_dataset
from dmtool.io.formats.table import CSV


def test_a_call_takes_the_options_of_its_session_unless_it_has_its_own():
    with open_session(Options(workers=1, skip_bad=True)) as session:
        with session_for(session, Options()) as call:
            assert call.options.skip_bad and call.engine is session.engine
        with session_for(session, Options(columns="x")) as call:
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
        with pytest.raises(InputError, match="cluster 2 has no row"):
            assigned.representatives(CSV)
