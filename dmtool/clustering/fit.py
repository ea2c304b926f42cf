"""SHIM: use dmtool.clustering.driver.fit_centres."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.driver import fit_centres
from dmtool.engine import Engine


def fit(engine: Engine, points: DensePoints, largest: float, k: int, seed: int) -> tuple[Any]:  # SHIM
    return (SimpleNamespace(found=fit_centres(engine, replace(points, largest=largest), k, seed)),)
