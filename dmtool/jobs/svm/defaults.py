"""Fills in what the user left open."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.jobs.svm.maps import Nystroem, squared_distances
from dmtool.jobs.svm.settings import DEFAULT_FEATURES, Settings

PILOT_ROWS = 1000
GAMMA_FACTORS = (1, 0.25, 4, 16)  # This and the next in order of preference.
C_VALUES = (3.0, 1.0, 10.0, 0.3, 0.1)
C_GROWTH = 0.3  # More rows than the pilot has can bear a closer fit.
CLEARLY_BETTER = 0.97


def completed(engine: Engine, settings: Settings, pilot: Any, labels: Array, rows: int) -> Settings:
    """`pilot` is a random sample of the scaled rows."""
    solver = settings.solver or ("sgd" if settings.penalty == "l1" else "lbfgs")
    if settings.kernel == "linear":
        return replace(settings, solver=solver, loss=settings.loss or "hinge", c=settings.c or 1.0)
    map, features = settings.map or "nystroem", settings.features or DEFAULT_FEATURES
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
        errors.append(float((1 - np.tanh(5 * margins)).mean()))  # A smooth count of mistakes.
    return errors
