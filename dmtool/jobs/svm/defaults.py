"""Fills in what the user left open."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.encoding import Encoding
from dmtool.engine import Array, Engine
from dmtool.io.vectors import AnyMatrix
from dmtool.jobs.svm.maps import Nystroem, squared_distances
from dmtool.jobs.svm.scaling import RANGE_IN_SPREADS, Scaling
from dmtool.jobs.svm.settings import Loss, Settings

PILOT_ROWS, LINEAR_PILOT_ROWS = 1000, 300
WIDE, ROWS_PER_COLUMN = (
    1000,
    20,
)  # Sparse data that is narrower than these say suits L-BFGS better than the dual.
LEAST_VARIANCE = 0.02
HINGE_ROWS = 10_000
AMPLE_ROWS, LEAST_SHARE = 20, 0.2  # With fewer rows for each feature, C shrinks to this share at most.
FEATURES, ROWS_PER_FEATURE, MAPPED_VALUES = (2000, 8000), 10, 10**9
GAMMA_FACTORS = (1, 0.25, 4, 16)  # This and the next in order of preference.
C_VALUES = (3.0, 1.0, 10.0, 0.3, 0.1)
C_GROWTH = 0.3  # More rows than the pilot has can bear a closer fit.
CLEARLY_BETTER = 0.97


def completed(
    engine: Engine, settings: Settings, matrix: AnyMatrix, scaling: Scaling, encoding: Encoding | None, order: Array,
    labels: Array,
) -> Settings:  # fmt: skip
    """`order` has the training rows, shuffled."""
    rows = len(order)
    is_wide = scaling.used is not None and scaling.width >= max(WIDE, rows / ROWS_PER_COLUMN)
    is_dual = is_wide and settings.kernel == "linear" and settings.loss != "log"
    solver = settings.solver or ("sgd" if settings.penalty == "l1" else "dual" if is_dual else "lbfgs")
    if settings.kernel == "linear":
        c: float | None = settings.c or (
            _as_if_standardised(matrix, scaling, encoding, order) if settings.scale else 1.0
        )
        loss: Loss = "hinge" if _suits_the_hinge(np.bincount(labels[order])) else "squared-hinge"
        return replace(settings, solver=solver, loss=settings.loss or loss, c=c)
    pilot, labels = scaling.apply(matrix.take(order[:PILOT_ROWS])), labels[order[:PILOT_ROWS]]
    map, features = settings.map or "nystroem", settings.features or _features_for(rows)
    gamma, c = settings.gamma, settings.c
    if not (gamma and c):
        gamma, c = _by_leave_one_out(engine, pilot, labels, settings)
        c = settings.c or float(f"{c * (rows / len(labels)) ** C_GROWTH:.2g}")
    features = min(features, rows) if map == "nystroem" else features
    return replace(
        settings,
        solver=solver,
        loss=settings.loss or "squared-hinge",
        map=map,
        features=features,
        gamma=gamma,
        c=c,
    )


def _suits_the_hinge(sizes: Array) -> bool:
    """It minds far mistakes less, which pays where rows abound. But it gives up on a class that is much outnumbered."""
    return bool(len(sizes) == 2 and 2 * sizes.min() >= sizes.max() and sizes.sum() >= HINGE_ROWS)


def _as_if_standardised(
    matrix: AnyMatrix, scaling: Scaling, encoding: Encoding | None, order: Array
) -> float:
    """The C that acts as 1 would on numbers of variance 1; and less where there are few rows for each."""
    if scaling.used is not None or (encoding and not len(encoding.fills)):
        return 1.0
    pilot = scaling.apply(matrix.take(order[:LINEAR_PILOT_ROWS]))[
        :, : len(encoding.fills) if encoding else None
    ]
    variances = pilot.clip(-RANGE_IN_SPREADS, RANGE_IN_SPREADS).var(axis=0)
    usual = max(float(np.median(variances[variances > 0])), LEAST_VARIANCE) if variances.any() else 1
    plenty = float(np.clip((len(order) / (AMPLE_ROWS * scaling.width)) ** 2, LEAST_SHARE, 1))
    return float(f"{plenty / usual:.2g}")


def _features_for(rows: int) -> int:
    """More rows can use more, as far as the mapped matrix stays handy."""
    return int(np.clip(min(rows // ROWS_PER_FEATURE, MAPPED_VALUES // rows), *FEATURES))


def _by_leave_one_out(engine: Engine, pilot: Any, labels: Array, settings: Settings) -> tuple[float, float]:
    """Tries a few of each on a least-squares SVM, whose leave-one-out error is exact and cheap."""
    landmarks = Nystroem.at(pilot, 1)
    distances = squared_distances(pilot, landmarks.landmarks, landmarks.norms).clip(0)
    usual = (
        float(np.median(distances[distances > 1e-6 * distances.mean(axis=0).min()])) / 2
        if distances.any()
        else 1
    )
    gammas = (
        [settings.gamma] if settings.gamma else [float(f"{factor / usual:.3g}") for factor in GAMMA_FACTORS]
    )
    cs = (settings.c,) if settings.c else C_VALUES
    errors = partial(_errors, engine.scratch.store(distances)[0], labels, cs)
    best, least = (gammas[0], cs[0]), np.inf
    for gamma, row in zip(gammas, engine.map(errors, gammas, "Choosing gamma and C"), strict=True):
        for c, error in zip(cs, row, strict=True):
            if error < CLEARLY_BETTER * least:
                best, least = (gamma, c), error
    return best


def _errors(distances: Any, labels: Array, cs: tuple[float, ...], gamma: float) -> list[float]:
    values, vectors = np.linalg.eigh(np.exp(-gamma * distances.load().astype(np.float64)) + 1)
    signs = np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)
    errors = []
    for c in cs:
        inverse = 1 / (values.clip(0) + 1 / (2 * c))
        residuals = (
            vectors @ (inverse[:, None] * (vectors.T @ signs)) / (np.square(vectors) @ inverse)[:, None]
        )
        margins = 1 - residuals * signs
        # A smooth count of mistakes. Where labels are noisy that hardly tells the values apart, and the loss does.
        errors.append(float((1 - np.tanh(5 * margins) + 2 * np.square((1 - margins).clip(0))).mean()))
    return errors
