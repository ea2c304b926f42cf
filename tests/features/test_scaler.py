"""The scalers, beside scikit-learn's and beside their own dense and sparse forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from dmtool.api.inputs import vector_input
from dmtool.features.range_scaling import RangeScaling, fit_ranges, is_already_scaled
from dmtool.features.read import Examples, read_dataset
from dmtool.features.scaler import Scaler
from dmtool.features.standard_scaling import standardise, standardise_outsized
from dmtool.options import Options

SEEDS = st.integers(0, 1000)
LINEAR = RangeScaling((), scales=True, is_linear=True, keeps_sparse=True, max_features=10**6, seed=0)


def dataset_of(engine, rows, weights=None):
    return read_dataset(engine, Examples(vector_input(rows), Options(), weights=weights))


@given(SEEDS)
def test_standardising_agrees_with_scikit_learn(inline, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal([0, 1e6, -5, 0], [1, 0.01, 100, 0], (50, 4))
    weights = rng.uniform(0, 3, 50)
    scaler = standardise(inline, dataset_of(inline, rows, weights), 4, first_index=1)
    expected = StandardScaler().fit(rows, sample_weight=weights).transform(rows)
    assert scaler.apply(rows) == pytest.approx(expected, abs=1e-5)
    assert scaler.invert(scaler.apply(rows)) == pytest.approx(rows)


def test_sparse_rows_are_standardised_without_a_shift(inline):
    rows = sparse.random(60, 9, 0.3, format="csr", random_state=0)
    scaler = standardise(inline, dataset_of(inline, rows), 9, first_index=1)
    expected = StandardScaler(with_mean=False).fit_transform(rows).toarray()
    assert scaler.apply(rows.toarray()) == pytest.approx(expected)


@given(SEEDS)
def test_sparse_ranges_agree_with_scikit_learn(inline, seed):
    rows = sparse.random(40, 12, 0.3, format="csr", random_state=seed) * -7
    dataset = dataset_of(inline, rows)
    scaler = fit_ranges(inline, dataset, LINEAR)
    expected = MaxAbsScaler().fit_transform(rows).toarray()
    for form in (dataset.matrix.take(np.arange(40)), rows.toarray()):
        assert scaler.to_float32(form).toarray() == pytest.approx(expected, abs=1e-6)


def test_an_outlier_does_not_squash_a_column_and_a_rare_value_keeps_its_size(inline):
    rows = np.c_[np.linspace(0, 1, 1000), np.zeros(1000)]
    rows[-1] = 1e6, 5
    features = fit_ranges(inline, dataset_of(inline, rows), LINEAR).to_float32(rows)
    assert np.ptp(features[:-1, 0]) == pytest.approx(1, abs=0.05)
    assert np.ptp(features[:, 1]) == pytest.approx(1)


def test_only_sparse_rows_of_unit_length_count_as_scaled(inline):
    rows = sparse.csr_array(np.eye(5))
    assert is_already_scaled(dataset_of(inline, rows), seed=0)
    assert not is_already_scaled(dataset_of(inline, 2 * rows), seed=0)
    assert not is_already_scaled(dataset_of(inline, np.eye(5)), seed=0)


def test_transforms_give_a_block_of_features_each():
    scaler = Scaler(2, transforms=("1", "2", "sqrt", "abs", "log"))
    expected = [-4, 0, 16, 0, -2, 0, 4, 0, -np.log(5), 0]
    assert scaler.apply(np.array([[-4.0, 0]]))[0] == pytest.approx(expected)


def test_only_outsized_columns_are_standardised():
    columns = np.array([[0, 1, 0.5], [100, 200, 300], [0.001, 0.002, 0.003], [50, 50, 50]])
    scaled = standardise_outsized(columns).apply(columns.T).T
    standard = [-(1.5**0.5), 0, 1.5**0.5]
    assert scaled == pytest.approx(np.array([[0, 1, 0.5], standard, standard, [1, 1, 1]]))
