"""Pairs by cosine, from faiss's range search in an inverted file: faiss_range.py INPUT.npy THRESHOLD PAIRS.tsv"""

import sys

import faiss
import numpy as np

source, threshold, target = sys.argv[1:]
rows = np.load(source).astype(np.float32, copy=False)
faiss.normalize_L2(rows)
index = faiss.index_factory(rows.shape[1], "IVF1024,Flat", faiss.METRIC_INNER_PRODUCT)
index.train(rows)
index.add(rows)
index.nprobe = 4
bounds, _, found = index.range_search(rows, float(threshold))
queries = np.arange(len(rows)).repeat(np.diff(bounds.astype(int)))
pairs = np.unique(np.sort(np.c_[queries, found][queries != found], axis=1), axis=0)
np.savetxt(target, pairs, "%d", "\t")
