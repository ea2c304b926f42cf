"""Every pair within 8 bits, exactly, by faiss's multi-index: range_search.py HASHES TABLES"""

import json
import sys
from pathlib import Path

import faiss
import numpy as np

codes, tables = np.load(sys.argv[1]).view(np.uint8).reshape(-1, 8), int(sys.argv[2])
index = faiss.IndexBinaryMultiHash(64, tables, 64 // tables)
index.nflip = 8 // tables
index.add(codes)
found = sum(
    len(index.range_search(codes[start : start + 20_000], 9)[2]) for start in range(0, len(codes), 20_000)
)
Path("summary.json").write_text(json.dumps({"pairs": (found - len(codes)) // 2}))
