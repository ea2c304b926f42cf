"""Estimators for scikit-learn's pipelines and searches. They need the extra: pip install 'dmtool[sklearn]'.

Each takes an array, a SciPy sparse matrix or a raw data frame, whose categories, gaps and text it encodes as the
command line does. A parameter that is None is chosen from the data.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from dmtool.api import Options, kmeans, svm
from dmtool.api.inputs import as_arrow, is_series, is_table
from dmtool.engine import Array
from dmtool.errors import named_as, require
from dmtool.jobs.svm.tasks import Classification
from dmtool.options import comma_separated

try:
    from joblib import effective_n_jobs
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("dmtool.sklearn needs an extra: pip install 'dmtool[sklearn]'") from error

__all__ = ["SVC", "SVR", "KMeans"]

# Messages name the command line's flags. These are the ones that the estimators spell in scikit-learn's way.
_PARAMETER_OF_FLAG = {
    "-C": "C",
    "-k": "n_clusters",
    "--epochs": "max_iter",
    "--seed": "random_state",
    "--text-column": "text_columns",
    "--workers": "n_jobs",
}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the estimators share: how they take rows, where they run, and their seed."""

    text_columns: str | Sequence[str] | None
    categorical: str | Sequence[str] | None
    random_state: Any
    n_jobs: int | None
    n_features_in_: int

    # Whether a NaN in an array is a gap to fill. In a data frame it always is.
    _fills_arrays = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._fills_arrays
        return tags

    def _rows(self, X: Any, *, is_training: bool) -> Any:
        """Check the rows. A table with named columns is left raw, and the model matches its columns by name."""
        if not is_training:
            check_is_fitted(self)
            # scikit-learn's checks would take longer than one row's prediction.
            is_floats = type(X) is np.ndarray and X.dtype.kind == "f"
            if is_floats and X.shape[1:] == (self.n_features_in_,) and len(X):
                return X
        if is_series(X):
            # A Series of text is a table of one column, and a model may take any other for one row.
            if not is_training:
                return X
            if isinstance(next(iter(X), None), str):
                X = {X.name if isinstance(X.name, str) and X.name else "text": X}
        elif _is_flat_text(X):
            names = ["text"] if is_training else getattr(self, "feature_names_in_", [])
            # A model of any other columns leaves the texts to scikit-learn's check, which refuses them.
            if len(names) == 1:
                X = as_arrow([{names[0]: text} for text in X])
        if is_table(X) and _has_named_columns(X):
            if is_training:
                self.feature_names_in_ = np.array(_column_names(X), object)
                self.n_features_in_ = len(self.feature_names_in_)
            return X
        finite = "allow-nan" if self._fills_arrays else True
        return validate_data(self, X, reset=is_training, accept_sparse="csr", ensure_all_finite=finite)

    def _options(self, *, is_training: bool) -> Options:
        workers = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        if not is_training:
            return _options_with(workers)
        return Options(
            workers=workers,
            text_column=_as_column_option(self.text_columns),
            categorical=_as_column_option(self.categorical),
        )

    def _seed(self) -> int:
        """Return the seed. As everywhere in dmtool, a fit is repeatable by default."""
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(1 << 31))


@functools.cache
def _options_with(workers: int | None) -> Options:
    """Make the options once, since checking them takes longer than predicting a row."""
    return Options(workers=workers)


def _is_flat_text(rows: Any) -> bool:
    """Return whether the rows are a list or a one-dimensional array of strings, which may have gaps."""
    # These kinds of array hold strings of a fixed length, strings of any length, and objects.
    is_flat_array = isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype.kind in "UTO"
    return (is_flat_array or isinstance(rows, list | tuple)) and any(isinstance(row, str) for row in rows)


def _has_named_columns(table: Any) -> bool:
    """Return whether a table's columns have names, unlike those of a pandas frame that was made from an array."""
    return not hasattr(table, "iloc") or (
        table.ndim == 2 and all(isinstance(name, str) for name in table.columns)
    )


def _column_names(table: Any) -> list[str]:
    return list(table.columns) if hasattr(table, "iloc") else as_arrow(table).schema.names


def _as_column_option(columns: str | Sequence[str | int] | None) -> str | None:
    """Return columns as `Options` takes them. scikit-learn numbers columns from 0, and dmtool from 1."""
    if columns is None or isinstance(columns, str):
        return columns
    return comma_separated([str(column + 1) if isinstance(column, int) else column for column in columns])


def _weights(sample_weight: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    require(weights.ndim == 1, f"sample_weight must be flat, but has the shape {weights.shape}")
    require(weights.any(), "sample_weight must have at least one weight above zero")
    return weights


# scikit-learn reads the parameters from `__init__`, which must only store them. A dataclass does just that.
@dataclass(kw_only=True, eq=False, repr=False)
class _SupportVectorMachine(_Estimator):
    """The parameters of `SVC` and `SVR`.

    Attributes:
        kernel: "linear" or "rbf".
        C: The weight of errors.
        gamma: The kernel is exp(-gamma·distance²), on the scaled features. "scale" and "auto" mean None.
        features: How many features the kernel makes.
        loss: The loss to minimise.
        penalty: "l2", or "l1", which sets some weights to zero.
        scale: Whether to give all features the same range.
        max_iter: The most passes over the rows.
        text_columns: A frame's columns of raw text.
        categorical: A frame's columns whose numbers are categories.
        random_state: The seed.
        n_jobs: The number of workers. The default is one for each core, and small data needs none.
    """

    kernel: Any = "linear"
    C: float | None = None
    gamma: Any = None
    features: int | None = None
    loss: Any = None
    penalty: Any = "l2"
    scale: bool | None = None
    max_iter: int | None = None
    text_columns: str | Sequence[str] | None = None
    categorical: str | Sequence[str] | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _train(
        self, rows: Any, labels: Array, weights: Array | None, **task_settings: Any
    ) -> svm.TrainedModel:
        settings = svm.Settings(
            kernel=self.kernel,
            c=self.C,
            gamma=None if self.gamma in ("scale", "auto") else self.gamma,
            features=self.features,
            loss=self.loss,
            penalty=self.penalty,
            scale=self.scale,
            epochs=self.max_iter,
            seed=self._seed(),
            **task_settings,
        )
        model = svm.train(rows, labels, settings, self._options(is_training=True), weights=weights)
        self.n_iter_ = max(model.outcome.figures["epochs"], 1)
        return model

    def _labels(self, rows: Any, y: Any, dtype: Any) -> Array:
        """Return y as a flat array without gaps."""
        require(y is not None, f"{type(self).__name__} requires y to be passed, but the target y is None")
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
        if not is_table(rows):
            check_consistent_length(rows, labels)
        return labels


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(ClassifierMixin, _SupportVectorMachine):  # type: ignore[misc]
    """A support vector classifier, with calibrated probabilities. It is linear unless `kernel` is "rbf".

    The parameters are those of `dmtool svm train`. `class_weight` is "balanced" or a dict from class to weight. After
    `fit`, `model_` is the model that `dmtool.api.svm` and the command line use.

    >>> SVC().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"]).predict([[10]]).tolist()
    ['high']
    """

    class_weight: str | Mapping[Any, float] | None = None

    @named_as(_PARAMETER_OF_FLAG)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows X and their classes y."""
        rows = self._rows(X, is_training=True)
        labels = self._labels(rows, y, dtype=None)
        check_classification_targets(labels)
        # The classes go by their indices, so that dmtool takes none for a gap or for a spelling of another.
        self.classes_, indices = np.unique(labels, return_inverse=True)
        require(len(self.classes_) > 1, "a classifier needs at least two classes, but y has 1 class")

        weights = _weights(sample_weight)
        if weights is not None:
            check_consistent_length(indices, weights)
        class_weight: Any = self.class_weight or "none"
        if isinstance(class_weight, Mapping):
            factors = compute_class_weight(class_weight, classes=self.classes_, y=labels)[indices]
            weights = factors if weights is None else weights * factors
            class_weight = "none"
        if weights is not None:
            require(
                len(np.unique(indices[weights != 0])) > 1,
                "at most one class has rows whose weight is above zero",
            )

        model = self._train(rows, indices, weights, class_weight=class_weight)
        # scikit-learn expects the likeliest class. Class weights ask for another, and are obeyed.
        self._by_index = model if self.class_weight else model.with_likeliest_labels()
        names = [str(label) for label in self.classes_[model.typed_classes()]]
        label_type = self.classes_.dtype.name if self.classes_.dtype.kind in "biuf" else None
        self.model_ = replace(self._by_index, task=Classification(names), label_type=label_type)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's class."""
        rows = self._rows(X, is_training=False)
        return self.classes_[svm.predict(self._by_index, rows, self._options(is_training=False))]

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, with a column for each of `classes_`."""
        rows = self._rows(X, is_training=False)
        return self._by_class(
            svm.probabilities(self._by_index, rows, self._options(is_training=False)), absent=0
        )

    def decision_function(self, X: Any) -> Array:
        """Return each row's score for each class, or of two classes only that for the second."""
        rows = self._rows(X, is_training=False)
        scores = svm.scores(self._by_index, rows, self._options(is_training=False))
        if scores.shape[1] == 1:
            scores = np.hstack([-scores, scores])
        by_class = self._by_class(scores, absent=-np.inf)
        return by_class[:, 1] if len(self.classes_) == 2 else by_class

    def _by_class(self, columns: Array, absent: float) -> Array:
        """Put the model's columns in the order of `classes_`. It lacks any class whose rows all had the weight 0."""
        ordered = np.full((len(columns), len(self.classes_)), absent, float)
        ordered[:, self._by_index.typed_classes()] = columns
        return ordered


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(RegressorMixin, _SupportVectorMachine):  # type: ignore[misc]
    """Support vector regression. It is linear unless `kernel` is "rbf", and errors up to `epsilon` cost nothing.

    The parameters are those of `dmtool svm train --task regression`. After `fit`, `model_` is the model that
    `dmtool.api.svm` and the command line use.
    """

    epsilon: float | None = None

    @named_as(_PARAMETER_OF_FLAG)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows X and their numbers y."""
        rows = self._rows(X, is_training=True)
        labels = self._labels(rows, y, dtype=float)
        require(len(labels) > 1, "regression needs more than 1 sample")
        self.model_ = self._train(
            rows, labels, _weights(sample_weight), task="regression", epsilon=self.epsilon
        )
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's number."""
        rows = self._rows(X, is_training=False)
        return svm.predict(self.model_, rows, self._options(is_training=False))


@dataclass(eq=False, repr=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, _Estimator):  # type: ignore[misc]
    """k-means, with the parameters of `dmtool kmeans fit`.

    After `fit`, it has `cluster_centers_` in the input's own units, `labels_`, and the total cost as `inertia_`.
    `model_` is the model that `dmtool.api.kmeans` and the command line use.
    """

    n_clusters: int = 8
    _: KW_ONLY
    method: Any = "hartigan"
    effort: Any = "full"
    metric: Any = None
    scale: bool | None = None
    max_iter: int = 300
    text_columns: str | Sequence[str] | None = None
    categorical: str | Sequence[str] | None = None
    random_state: Any = None
    n_jobs: int | None = None

    _fills_arrays = False

    @named_as(_PARAMETER_OF_FLAG)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of the rows X. y is ignored."""
        rows = self._rows(X, is_training=True)
        if not is_table(rows):
            count = rows.shape[0]
            require(count >= self.n_clusters, f"n_samples={count} is fewer than n_clusters={self.n_clusters}")
        settings = kmeans.Settings(
            self.n_clusters,
            self.method,
            self.max_iter,
            self._seed(),
            self.metric,
            self.scale,
            effort=self.effort,
        )
        weights = _weights(sample_weight)
        clustering = kmeans.fit(rows, settings, self._options(is_training=True), weights=weights)
        self.model_ = clustering.model
        self.cluster_centers_ = clustering.centres
        self._n_features_out = clustering.model.k
        self.labels_ = clustering.labels
        self.inertia_ = _total_cost(clustering, weights)
        self.n_iter_ = max(clustering.outcome.figures["passes"], 1)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's cluster."""
        rows = self._rows(X, is_training=False)
        return kmeans.predict(self.model_, rows, self._options(is_training=False))

    def transform(self, X: Any) -> Array:
        """Return each row's distance to every centre, after any scaling."""
        rows = self._rows(X, is_training=False)
        return kmeans.distances(self.model_, rows, self._options(is_training=False))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative of the rows' total cost, so that higher is better. y is ignored."""
        rows = self._rows(X, is_training=False)
        weights = _weights(sample_weight)
        return -_total_cost(kmeans.assign(self.model_, rows, self._options(is_training=False)), weights)


def _total_cost(clustering: kmeans.Clustering, weights: Array | None) -> float:
    distances = clustering.squared_distances
    return float(distances.sum() if weights is None else distances @ weights)
