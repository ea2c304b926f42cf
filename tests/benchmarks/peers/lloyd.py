"""scikit-learn's Lloyd from given centres: lloyd.py INPUT.npy INIT.npy STEPS CENTRES.npy"""

import sys

import numpy as np
from sklearn.cluster import KMeans

source, init, steps, target = sys.argv[1:]
start = np.load(init)
model = KMeans(len(start), init=start, n_init=1, max_iter=int(steps), tol=0).fit(np.load(source))
np.save(target, model.cluster_centers_)
