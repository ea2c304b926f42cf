"""Trains and tests: svm.py sgd|liblinear TRAIN TEST"""

import json
import sys
from pathlib import Path

import numpy as np

library, *paths = sys.argv[1:]
if library == "sgd":
    from sklearn.linear_model import SGDClassifier as Model
else:
    from sklearn.svm import LinearSVC as Model
model = Model(random_state=0)
(x, y), (test_x, test_y) = ((table[:, 1:], table[:, 0]) for table in map(np.loadtxt, paths))
Path("summary.json").write_text(json.dumps({"accuracy": model.fit(x, y).score(test_x, test_y)}))
