"""The svm job, beside scikit-learn and naive twins."""

import pickle
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC, LinearSVC

from dmtool.api import Session, open_session
from dmtool.api import svm as api
from dmtool.engine import Engine
from dmtool.engine.start import start_engine
from dmtool.errors import InputError
from dmtool.features.read import Examples, read_dataset
from dmtool.jobs.svm import run
from dmtool.jobs.svm.calibration import fit_calibration
from dmtool.jobs.svm.design import Design
from dmtool.jobs.svm.linalg import invert_cholesky_factor
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.one_vs_rest import ScoredRows
from dmtool.jobs.svm.predict import ExtraColumns, prediction_records, read_for_model
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.solvers.objective import Objective, Problem
from dmtool.jobs.svm.solvers.preconditioners import KernelPreconditioner
from dmtool.jobs.svm.tune import best_trial, run_trials
from dmtool.jobs.svm.weights import PlainWeights
from dmtool.options import Options
from tests import naive


class Svm:
    """Runs the job on a path, or on rows and labels that it writes to a file. Every model goes through its file."""

    def __init__(self, engine, folder):
        self.engine = engine
        self.session = Session(engine, Options())
        self.folder = folder
        self.files_written = 0

    def path(self, rows, labels=None):
        if labels is None:
            return str(rows)
        self.files_written += 1
        path = str(self.folder / f"{self.files_written}.npy")
        if sparse.issparse(rows):
            datasets.dump_svmlight_file(rows, labels, path, zero_based=False)
        else:
            np.save(path, np.c_[labels, rows])
        return path

    def examples(self, *rows):
        return Examples([self.path(*rows)], Options(), is_labelled=True)

    def data(self, *rows, holdout=0, **settings):
        dataset = read_dataset(self.engine, self.examples(*rows))
        return run.prepare(self.engine, dataset, Settings(**settings), holdout)

    def train(self, *rows, **settings):
        self.training = run.train(self.data(*rows, **settings))
        self.training.model.save(self.folder / "model.npz")
        return Model.load(self.folder / "model.npz")

    def score(self, model, *rows):
        return api.score(model, self.path(*rows), session=self.session)

    def accuracy(self, model, *rows):
        return self.score(model, *rows).accuracy


@pytest.fixture
def svm(inline, tmp_path):
    return Svm(inline, tmp_path)


def halves(rows, labels):
    return (rows[::2], labels[::2]), (rows[1::2], labels[1::2])


def planes(count, dimensions=10, classes=2):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, dimensions))
    return rows, (
        rows @ rng.normal(size=(dimensions, classes)) + rng.normal(size=(count, classes)) / 2
    ).argmax(axis=1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a1a_with_defaults(svm, shared, kernel):
    assert svm.accuracy(svm.train(shared / "svm/a1a", kernel=kernel), shared / "svm/a1a.t") >= 0.83


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
@pytest.mark.parametrize("problem", ["hinge l2", "squared-hinge l2", "log l2", "squared-hinge l1"])
@pytest.mark.parametrize("name", ["a1a", "generated"])
@pytest.mark.slow
def test_each_solver_comes_within_two_per_cent_of_liblinear(svm, request, name, problem, solver):
    loss, penalty = problem.split()
    if solver == "lbfgs" and penalty == "l1":
        with pytest.raises(InputError, match="needs `solver` sgd"):
            Settings(solver=solver, penalty=penalty)
        return
    given = (request.getfixturevalue("shared") / "svm/a1a",) if name == "a1a" else planes(25_000)
    rows, labels = datasets.load_svmlight_file(str(given[0])) if name == "a1a" else given
    rows, signs = rows.toarray() if name == "a1a" else rows, np.where(labels > 0, 1, -1)
    peer = LinearSVC(loss=loss.replace("-", "_"), penalty=penalty, max_iter=20_000)
    peer = (LogisticRegression(solver="liblinear") if loss == "log" else peer).fit(rows, signs)
    best = naive.svm_objective(rows, signs, np.append(peer.coef_, peer.intercept_), loss, penalty)

    plain = PlainWeights.of(svm.train(*given, loss=loss, penalty=penalty, solver=solver, scale=False))
    weights = np.append(np.zeros(rows.shape[1]), plain.bias)
    weights[plain.features] = plain.weights[:, 0]
    reached = naive.svm_objective(rows, signs, weights, loss, penalty)
    assert reached <= 1.02 * best
    assert svm.training.convergence.converged
    assert svm.training.convergence.objective == pytest.approx(reached, rel=1e-4)


@pytest.mark.parametrize("loss", naive.LOSSES)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_the_gradient_is_that_of_finite_differences(svm, inline, loss, kind):
    rows, labels = planes(40, 3, classes=3)
    data = svm.data(kind(rows), labels, loss=loss, c=2, scale=False)
    design = Design.of(data, data.feature_space(data.rows), data.rows).cached(inline)
    weights = np.random.default_rng(1).normal(size=(3, 4))
    objective = Objective(inline, design, Problem.of(data))
    values, gradients = objective.values_and_gradients(weights)
    for label, scorer in enumerate(weights):
        value = [
            naive.svm_objective(rows, np.where(labels == label, 1, -1), w, loss, c=2)
            for w in (scorer, *scorer + 1e-7 * np.eye(4))
        ]
        assert values[label] == pytest.approx(value[0], rel=1e-5)
        assert gradients[label] == pytest.approx((np.array(value[1:]) - value[0]) / 1e-7, abs=1e-3)


@given(st.floats(0.05, 2), st.sampled_from([0.02, 0.9]))
def test_the_maps_give_the_kernel(gamma, density):
    rows = sparse.random_array((12, 50), density=density, rng=0, format="csr", dtype=np.float32) / 2
    kernel = rbf_kernel(rows, gamma=gamma)
    nystroem = Nystroem.at(rows, gamma)
    assert nystroem.apply(rows) == pytest.approx(kernel, abs=1e-4)
    for map in (nystroem.whitened(rows), Fourier.drawn(50, 20_000, gamma, np.random.default_rng(0))):
        assert map.apply(rows) @ map.apply(rows).T == pytest.approx(kernel, abs=0.04)


def checkerboard():
    rows = np.random.default_rng(0).uniform(0, 4, (6000, 2))
    return rows, rows.astype(int).sum(axis=1) % 2


@pytest.mark.parametrize(
    "make",
    [
        checkerboard,
        lambda: datasets.load_digits(return_X_y=True),
        lambda: datasets.make_moons(2000, noise=0.3, random_state=0),
    ],
)
def test_rbf_defaults_do_as_well_as_an_exact_svc(svm, make):
    train, test = halves(*make())
    assert (
        svm.accuracy(svm.train(*train, kernel="rbf", features=800), *test)
        >= SVC(C=10).fit(*train).score(*test) - 0.01
    )


@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "adam"])
@pytest.mark.parametrize("map", ["nystroem", "fourier"])
@pytest.mark.slow
def test_every_map_works_with_every_solver(svm, map, solver):
    train, test = halves(*datasets.make_circles(600, noise=0.08, factor=0.5, random_state=0))
    assert svm.accuracy(svm.train(*train, kernel="rbf", map=map, solver=solver, features=300), *test) > 0.98


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd"}, {"kernel": "rbf", "features": 200}])
def test_order_scale_and_constant_columns_cost_nothing(svm, monkeypatch, settings):
    monkeypatch.setattr("dmtool.jobs.svm.design.CHUNK_VALUES", 1 << 16)
    (rows, labels), (test_rows, test_labels) = halves(*planes(44_000, classes=3))
    plain = svm.accuracy(svm.train(rows, labels, **settings), test_rows, test_labels)

    def awkward(table):
        return np.c_[table * np.logspace(-3, 6, 10) + 1e7, np.full(len(table), 0.1)]

    model = svm.train(awkward(rows[labels.argsort()]), np.sort(labels), **settings)
    assert svm.accuracy(model, awkward(test_rows), test_labels) >= plain - 0.005


@pytest.mark.parametrize("settings", [{}, {"solver": "adam", "epochs": 5}, {"kernel": "rbf", "features": 50}])
def test_sparse_data_stays_sparse_however_wide(svm, settings):
    rng = np.random.default_rng(0)
    lines = [f"{n % 2} {n % 2}:1 {rng.integers(2, 2**31 - 2)}:0.5\n" for n in range(3000)]
    (svm.folder / "train").write_text("".join(lines[:2000]))
    (svm.folder / "test").write_text("".join(lines[2000:]))
    assert svm.accuracy(svm.train(svm.folder / "train", **settings), svm.folder / "test") == 1


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_plain_weights_give_the_scores_from_the_transformed_input(svm, kind):
    rows, labels = planes(300, 4, classes=3)
    rows = rows * [1, 100, 0.01, 1] + [0, 0, 0, 5]
    model = svm.train(kind(rows), labels, transform="1,sqrt,log,abs,2")
    size, sign = np.abs(rows), np.sign(rows)
    plain = PlainWeights.of(model)
    transformed = np.c_[rows, sign * np.sqrt(size), sign * np.log1p(size), size, rows**2]
    dataset = read_for_model(svm.engine, svm.examples(rows, labels), model.pipeline)
    records, _ = prediction_records(model, dataset, ExtraColumns(scores=True))
    scores = next(records.tables(svm.engine))["scores"]
    assert scores == pytest.approx(transformed @ plain.weights + plain.bias, abs=1e-4)


def test_balanced_weights_find_a_rare_class_and_l1_drops_idle_columns(svm):
    rng = np.random.default_rng(0)
    labels = rng.random(4000) < 0.03
    rows = rng.normal(size=(4000, 30)) + 1.5 * np.outer(labels, np.arange(30) == 0)
    model = svm.train(rows, labels, class_weight="balanced", penalty="l1", c=0.01)
    assert svm.score(model, rows, labels).balanced_accuracy > 0.72
    assert model.weights[0] > 0 and np.count_nonzero(model.weights) < 15


def test_features_made_anew_each_pass_give_the_same_model(svm, monkeypatch):
    def saved():
        return svm.train(*planes(500), kernel="rbf", features=60).to_bytes()

    expected = saved()
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 0}))
    assert saved() == expected


def test_tuning_scores_rows_that_training_never_saw(svm):
    rng = np.random.default_rng(0)
    noise = svm.data(rng.normal(size=(400, 5)), rng.integers(2, size=400), kernel="rbf")
    assert run_trials(noise, [100], [30], 4)[0].accuracy < 0.6
    best = best_trial(run_trials(svm.data(*checkerboard(), kernel="rbf", features=150), [10], [0.01, 30], 2))
    assert best.gamma == 30 and best.accuracy > 0.9


@pytest.mark.parametrize("settings", [{}, {"loss": "log"}, {"solver": "sgd"}])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_an_outlier_a_long_tail_and_a_far_column_cost_nothing(svm, kind, settings):
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    wild, tail = rows.copy(), np.exp(3 * rows)
    wild[rows[:, 0].argmax(), 0] = 99_999
    for table, labels in (
        (wild, rows[:, 0] + rows[:, 1] > 0),
        (tail, tail[:, 0] > 1),
        (rows + 2000, rows[:, 0] > 0),
    ):
        assert svm.accuracy(svm.train(kind(table), labels, **settings), kind(table), labels) > (
            0.85 if table is tail else 0.97
        )


def kernel_design(svm, landmarks, gamma=0.1, rows=None):
    """Return a design of kernel values whose first rows are the landmarks."""
    rows = planes(80)[0] if rows is None else rows
    data = svm.data(rows, np.arange(len(rows)) % 2, kernel="rbf", features=landmarks, gamma=gamma, c=1)
    return Design.of(data, data.feature_space(data.rows), data.rows).cached(svm.engine)


@pytest.mark.parametrize("size", [1, 7, 30])
def test_the_kernel_preconditioner_solves_as_numpy_does_with_any_workers(svm, monkeypatch, size):
    monkeypatch.setattr("dmtool.jobs.svm.solvers.preconditioners.PANEL_ROWS", 7)
    monkeypatch.setattr("dmtool.jobs.svm.design.CHUNK_VALUES", 1)
    design = kernel_design(svm, size)
    rows = np.random.default_rng(size).normal(size=(40, size))

    def solve(engine):
        return KernelPreconditioner.fit(engine, design, c=1).solve(rows)

    inline = solve(svm.engine)
    assert np.array_equal(inline, solve(Engine(replace(svm.engine.scratch, is_local=False))))
    with start_engine(2) as engine:
        engine.run(abs, [1, 2])  # This starts the pool, so that a worker factorises.
        assert np.array_equal(inline, solve(engine))

    kernel = np.concatenate([chunk.features() for chunk in design.chunks])[:size]
    ridge = 0.5 / KernelPreconditioner.fit(svm.engine, design, c=1).kernel_curvature
    assert inline == pytest.approx(np.linalg.solve(kernel + ridge * np.eye(size), rows.T).T, abs=1e-5)


def test_a_singular_kernel_matrix_is_factorised_without_a_copy(svm):
    design = kernel_design(svm, 1000, gamma=1e-6, rows=planes(10)[0].repeat(100, axis=0))
    KernelPreconditioner.fit(svm.engine, design, c=1)  # SciPy's import must not count.
    tracemalloc.start()
    preconditioner = KernelPreconditioner.fit(svm.engine, design, c=1e9)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < preconditioner.inverse_factor.nbytes / 4
    assert np.isfinite(preconditioner.inverse_factor.load()).all()


def test_a_cholesky_factor_is_inverted_in_place():
    rows = np.random.default_rng(0).normal(size=(40, 30))
    matrix = rows.T @ rows + np.eye(30)
    factor = np.array(matrix, order="F")
    invert_cholesky_factor(factor)
    assert np.allclose(factor @ factor.T, np.linalg.inv(matrix))
    with pytest.raises(np.linalg.LinAlgError):
        invert_cholesky_factor(np.array(-matrix, order="F"))


def wide_rows(count, classes=2, columns=3000):
    """Of length 1, each with a few columns that its class favours."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    places = np.c_[
        rng.integers(columns, size=(count, 12)), 60 * labels[:, None] + rng.integers(120, size=(count, 3))
    ]
    rows = sparse.csr_matrix((np.ones(places.size), (np.arange(count).repeat(15), places.reshape(-1))))
    return normalize(rows), labels


@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_dual_solver_reaches_liblinears_objective(svm, loss, classes):
    rows, labels = wide_rows(1500, classes)
    peer = LinearSVC(loss=loss.replace("-", "_"), C=2, max_iter=20_000).fit(rows, labels)
    model = svm.train(rows, labels, loss=loss, c=2)
    assert (svm.training.data.settings.solver, svm.training.data.settings.scale) == ("dual", False)

    def objective(weights):
        signs = (np.where(labels == label, 1, -1) for label in range(classes == 2, classes))
        return sum(
            naive.svm_objective(rows.toarray(), *scorer, loss, c=2)
            for scorer in zip(signs, weights, strict=True)
        )

    reached = objective(np.c_[model.weights.T, model.bias])
    assert reached <= 1.02 * objective(np.c_[peer.coef_, peer.intercept_])
    assert svm.training.convergence.objective == pytest.approx(reached, rel=1e-4)
    assert best_trial(run_trials(svm.training.data, [1e-4, 1], [], 3)).c == 1


@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
def test_linear_defaults_do_as_well_as_the_usual_pipeline(svm, load):
    rows, labels = load(return_X_y=True)
    gaps = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(rows):
        peer = make_pipeline(StandardScaler(), LinearSVC(max_iter=20_000)).fit(rows[train], labels[train])
        model = svm.train(rows[train], labels[train])
        gaps.append(svm.accuracy(model, rows[test], labels[test]) - peer.score(rows[test], labels[test]))
    assert np.mean(gaps) > -0.01


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (partial(planes, 6000, 5, 3), {"loss": "hinge"}),
        (partial(planes, 2400, 200), {"solver": "sgd"}),
        (partial(datasets.make_moons, 3000, noise=0.35, random_state=0), {"kernel": "rbf", "features": 200}),
        (partial(wide_rows, 6000), {}),
    ],
)
def test_probabilities_are_calibrated_on_new_rows(svm, make, settings):
    train, test = halves(*make())
    model = svm.train(*train, **settings)
    chances = api.probabilities(model, svm.path(*test), session=svm.session)
    figures = svm.score(model, *test)
    assert chances.max(axis=1).mean() == pytest.approx(figures.accuracy, abs=0.03)
    assert figures.log_loss == pytest.approx(log_loss(test[1], chances))
    ranked = chances if chances.shape[1] > 2 else chances[:, 1]
    assert figures.auc == pytest.approx(roc_auc_score(test[1], ranked, multi_class="ovr"), abs=1e-6)


def test_probabilities_are_not_fitted_to_the_hard_rows_that_became_landmarks(svm):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(36_000, 2))
    chances = 1 / (1 + np.exp(-4 * rows[:, 0]))
    labels = (rng.random(len(rows)) < chances).astype(int)
    model = svm.train(rows[::2], labels[::2], kernel="rbf", features=100)
    best_possible = log_loss(labels[1::2], chances[1::2])
    assert svm.score(model, rows[1::2], labels[1::2]).log_loss < best_possible + 0.02


def test_calibration_finds_the_slope_and_offsets_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    labels = (2 * scores + [1, 0, -1] + rng.gumbel(size=scores.shape)).argmax(axis=1)
    found = fit_calibration(ScoredRows(scores, labels))
    assert [found.slope, *found.offsets] == pytest.approx([2, 1, 0, -1], abs=0.06)


def test_a_working_set_in_fewer_directions_loses_nothing(svm, monkeypatch):
    rows, labels = checkerboard()
    train, test = halves(rows @ np.random.default_rng(0).normal(size=(2, 200)), labels)
    settings = {"kernel": "rbf", "features": 400, "scale": False}
    plain = svm.accuracy(svm.train(*train, **settings), *test)
    monkeypatch.setattr("dmtool.jobs.svm.solvers.landmarks.MIN_WORKING_SET_ROWS", 1000)
    monkeypatch.setattr("dmtool.jobs.svm.training_set.MIN_PROJECTED_ROWS", 1000)
    model = svm.train(*train, **settings)
    assert model.map.projection.shape == (200, 2) and svm.accuracy(model, *test) > plain - 0.015


@given(
    st.lists(st.integers(0, 3), min_size=25, max_size=60).filter(lambda labels: len(set(labels)) > 1),
    st.floats(0.2, 0.8),
)
def test_a_holdout_takes_its_share_of_each_class(svm, labels, share):
    data = svm.data(np.arange(len(labels))[:, None], np.array(labels), holdout=share)
    assert sorted([*data.rows, *data.held_out_rows]) == list(range(len(labels)))
    sizes = np.bincount(data.labels)
    assert data.class_sizes.all() and (np.abs(sizes - data.class_sizes - share * sizes) < 2).all()


def test_a_trained_model_carries_its_test_and_outlives_its_session():
    train, test = halves(*planes(400))
    model = api.train(*train, options=Options(workers=1), test=test[0], test_labels=test[1])
    model = pickle.loads(pickle.dumps(model))
    score = api.score(model, *test, Options(workers=1))
    assert model.accuracy == score.evaluation.figures()
    assert model.outcome.figures["accuracy"] == score.outcome.figures["accuracy"] == score.accuracy
    assert "of 200 test rows are labelled right. Always guessing" in model.outcome.sentence


def test_tuning_refits_the_model_that_training_gives_with_the_best_values(tmp_path):
    rows, labels = planes(300)
    with open_session(Options(workers=1)) as session:
        assert api.tune(rows, labels, c=[1], folds=2, session=session).model is None
        tuning = api.tune(rows, labels, c=[1e-6, 1], folds=2, refit=True, session=session)
        trained = api.train(rows, labels, Settings(c=tuning.best_c), session=session)
        assert tuning.model.to_bytes() == trained.to_bytes()
        api.save(tuning.model, tmp_path / "model.npz")
        assert api.predict(tmp_path / "model.npz", rows, session=session).dtype == labels.dtype
    assert [trial.c for trial in tuning.trials] == [1e-6, 1]


def test_a_short_run_warns_and_says_so_in_its_outcome(svm):
    with pytest.warns(RuntimeWarning, match="had not converged"):
        model = api.train(*planes(100), Settings(epochs=2), session=svm.session)
    assert "after 2 epochs" in model.outcome.notes[-1]


def test_arguments_that_would_be_ignored_are_refused(svm):
    rows, labels = planes(100)
    with pytest.raises(InputError, match="`test_labels` needs `test`"):
        api.train(rows, labels, test_labels=labels)
    model = api.train(rows, labels, session=svm.session)
    with pytest.raises(InputError, match="need an output"):
        api.predict(model, rows, scores=True)
    with pytest.raises(InputError, match="out of line"):
        api.predict(model, rows, session=Session(svm.engine, Options(skip_bad=True)))
