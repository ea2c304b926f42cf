"""The ways to minimise the training objective, which `objective.py` defines.

`primal.py` works on the weights themselves, by `lbfgs.py` or `stochastic.py`. `dual.py` works on one coefficient
for each row.
"""
