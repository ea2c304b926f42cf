"""SHIM: use dmtool.clustering.dense.partition.DensePartition."""

from dmtool.clustering.dense.partition import DensePartition

Partition = DensePartition  # SHIM
