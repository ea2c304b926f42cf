import os
import shutil
import subprocess
import sys

from tests.support import ROOT

SCRIPT = """
import numpy as np
from dmtool.kernels.hashing import hash_spans
hashes = hash_spans(np.full(80, 65, np.uint8), np.array([0]), np.array([3]))
print(hashes[0], len(hash_spans.stats.cache_hits))
"""


def test_a_cached_kernel_is_rebuilt_when_one_that_it_calls_changes(tmp_path):
    shutil.copytree(ROOT / "dmtool", tmp_path / "dmtool", ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env).split()

    value, hits = run()
    assert hits == b"0"
    assert run() == [value, b"1"]
    bits = tmp_path / "dmtool/kernels/bits.py"
    bits.write_text(bits.read_text().replace("64 - count", "72 - count"))
    assert run()[0] != value
