"""SHIM: use dmtool.clustering.dense.points.DensePoints."""

from dmtool.clustering.dense.points import DensePoints

Points = DensePoints  # SHIM
