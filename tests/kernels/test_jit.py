"""The cache of compiled kernels. Most tests run a script in new processes, which prints a hash and its cache hits."""

import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from dmtool.io import Strings
from dmtool.kernels.jit import inlined, kernel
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


def test_a_cached_kernel_is_rebuilt_when_a_constant_in_its_package_changes(tmp_path):
    package = tmp_path / "dmtool"
    shutil.copytree(ROOT / "dmtool", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "toy").mkdir()
    (package / "toy/__init__.py").touch()
    (package / "toy/compiled.py").write_text(
        "from dmtool.kernels.jit import kernel\n"
        "from dmtool.toy.constants import ANSWER\n"
        "@kernel\n"
        "def answer(): return ANSWER\n"
    )
    script = "from dmtool.toy.compiled import answer; print(answer())"
    for answer in (1, 22):
        (package / "toy/constants.py").write_text(f"ANSWER = {answer}")
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)) == answer


def run_in(cache, script=SCRIPT):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    return subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, env=env, stdout=subprocess.PIPE)


def hits(process):
    return int(process.communicate()[0].split()[1])


def test_of_several_processes_only_one_compiles(tmp_path):
    assert sorted(map(hits, [run_in(tmp_path) for _ in range(3)])) == [0, 1, 1]


@pytest.mark.parametrize(("suffix", "size"), [("nbi", 0), ("nbi", 30), ("nbc", 0), ("nbc", 900)])
def test_a_damaged_cache_is_filled_anew(tmp_path, suffix, size):
    hits(run_in(tmp_path))
    for path in tmp_path.rglob(f"*.{suffix}"):
        os.truncate(path, size)
    assert [hits(run_in(tmp_path)) for _ in range(2)] == [0, 1]


def test_damaged_machine_code_is_never_run(tmp_path):
    hits(run_in(tmp_path))
    for path in tmp_path.rglob("*.nbc"):
        content = path.read_bytes()
        code = content.index(b"\x7fELF") + 64
        path.write_bytes(content[:code] + bytes(500) + content[code + 500 :])
    assert [hits(run_in(tmp_path)) for _ in range(2)] == [0, 1]


def test_an_unproven_numba_uses_its_own_cache(tmp_path):
    script = f"from dmtool.kernels import jit\njit.PROVEN_RELEASES = ()\n{SCRIPT}"
    assert [hits(run_in(tmp_path, script)) for _ in range(2)] == [0, 1]


def test_a_step_may_be_called_with_several_constants():
    step = inlined(lambda value, shift: value << shift)
    assert kernel(lambda value: step(value, 1) + step(value, 2))(1) == 6


def test_the_callers_own_numba_code_still_compiles_after_a_kernel():
    assert Strings.of(["owl"]).hashes().all()
    assert numba.njit(lambda size: np.zeros(size, np.uint64).sum() + min(size, 2))(3) == 2
