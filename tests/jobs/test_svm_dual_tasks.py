"""A large model of two classes is trained and calibrated in two tasks, and is then the same model but for rounding."""

import numpy as np
from scipy.sparse import random_array

from dmtool.api import Options, svm
from dmtool.jobs.svm.solvers import dual


def test_two_tasks_give_the_probabilities_of_one_and_do_not_depend_on_the_workers(monkeypatch):
    rng = np.random.default_rng(0)
    rows = random_array((6000, 2000), density=0.01, rng=rng, format="csr")
    labels = rows @ rng.standard_normal(2000) + rng.standard_normal(6000) > 0

    def probabilities(workers):
        model = svm.train(rows, labels, svm.Settings(solver="dual"), Options(workers=workers))
        return np.asarray(svm.probabilities(model, rows, options=Options(workers=1)))

    in_one_task = probabilities(1)
    monkeypatch.setattr(dual, "MIN_VALUES_FOR_TWO_TASKS", 0)
    in_two_tasks = probabilities(1)
    assert 0 < np.abs(in_two_tasks - in_one_task).max() < 0.03
    np.testing.assert_array_equal(probabilities(2), in_two_tasks)
