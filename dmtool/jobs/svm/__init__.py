"""Linear and kernel support vector machines. `run.py` has the steps of training, and `predict.py` uses a model."""
