"""scikit-learn's tf-idf of character 3-grams, with sparse_dot_topn: each record's 20 best matches above a threshold.

records_topn.py TABLE.parquet FIELD,FIELD THRESHOLD PAIRS.tsv
"""

import sys

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

source, fields, threshold, target = sys.argv[1:]
table = pd.read_parquet(source, columns=fields.split(",")).fillna("")
texts = [" ".join(cells) for cells in zip(*(table[field].tolist() for field in table), strict=True)]
vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(texts)
best = sp_matmul_topn(vectors, vectors.T.tocsr(), top_n=20, threshold=float(threshold), n_threads=2).tocoo()
pairs = pd.DataFrame(
    {"a": np.minimum(best.row, best.col), "b": np.maximum(best.row, best.col), "cosine": best.data}
)
pairs[pairs.a != pairs.b].drop_duplicates(["a", "b"]).to_csv(target, sep="\t", index=False, header=False)
