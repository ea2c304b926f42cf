"""fastembed with faiss: the pairs of one question from each of two files whose embeddings reach a cosine.

embed_faiss.py MODEL INPUT.jsonl OTHER.jsonl THRESHOLD PAIRS.tsv
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import faiss
import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download

name, source, other, threshold, target = sys.argv[1:6]
TextEmbedding.add_custom_model(
    name,
    PoolingType.MEAN,
    normalization=True,
    sources=ModelSource(hf=name),
    dim=384,
    model_file="onnx/model.onnx",
)
folder = snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
model = TextEmbedding(name, specific_model_path=folder, threads=2)


def embed(path):
    with open(path) as lines:
        texts = [json.loads(line)["question"] for line in lines]
    return np.array(list(model.embed(texts)), np.float32)


index = faiss.IndexFlatIP(384)
index.add(embed(other))
limits, cosines, matches = index.range_search(embed(source), float(threshold))
queries = np.repeat(np.arange(len(limits) - 1), np.diff(limits).astype(int))
with open(target, "w") as file:
    file.writelines(f"{a}\t{b}\t{cosine}\n" for a, b, cosine in zip(queries, matches, cosines, strict=True))
