"""200 centres: kmeans.py sklearn|faiss|faiss-all|superkmeans INPUT OUTPUT"""

import sys

import numpy as np

library, source, target = sys.argv[1:]
rows = np.load(source)
if library == "sklearn":
    from sklearn.cluster import KMeans

    centres = KMeans(200, random_state=0).fit(rows).cluster_centers_
elif library == "superkmeans":
    from superkmeans import SuperKMeans

    model = SuperKMeans(
        200,
        rows.shape[1],
        iters=25,
        sampling_fraction=1.0,
        max_points_per_cluster=len(rows),
        early_termination=False,
    )
    centres = model.train(rows)
else:
    import faiss

    model = faiss.Kmeans(
        rows.shape[1], 200, **({"max_points_per_centroid": len(rows)} if library == "faiss-all" else {})
    )
    model.train(rows)
    centres = model.centroids
np.save(target, centres)
