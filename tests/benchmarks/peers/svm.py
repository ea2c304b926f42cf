"""Trains and tests: svm.py sgd|liblinear TRAIN TEST, or svm.py svc X Y TEST-X TEST-Y"""

import json
import sys
from pathlib import Path

import numpy as np

library, *paths = sys.argv[1:]
if library == "svc":
    from sklearn.svm import SVC

    model, (x, y, test_x, test_y) = SVC(C=10, cache_size=2000), map(np.load, paths)
else:
    from sklearn.linear_model import SGDClassifier
    from sklearn.svm import LinearSVC

    model = SGDClassifier(random_state=0) if library == "sgd" else LinearSVC()
    (x, y), (test_x, test_y) = ((table[:, 1:], table[:, 0]) for table in map(np.loadtxt, paths))
Path("summary.json").write_text(json.dumps({"accuracy": model.fit(x, y).score(test_x, test_y)}))
