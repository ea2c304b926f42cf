"""The cache of compiled kernels. Most tests run a script in new processes, which prints a hash and its cache hits."""

import importlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from dmtool.io import Strings
from dmtool.kernels.dot_products import INSTRUCTIONS, quickest_instructions
from dmtool.kernels.jit import inlined, kernel
from dmtool.kernels.precompile import SIGNATURES_FILE
from dmtool.kernels.signatures import describe, type_of
from tests.support import ROOT

pytestmark = pytest.mark.slow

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


def run_in(cache, script=SCRIPT, cwd=ROOT, **variables):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(cache), **variables}
    return subprocess.Popen([sys.executable, "-c", script], cwd=cwd, env=env, stdout=subprocess.PIPE)


def hits(process):
    return int(process.communicate()[0].split()[1])


def test_of_several_processes_only_one_compiles(tmp_path):
    assert sorted(map(hits, [run_in(tmp_path) for _ in range(3)])) == [0, 1, 1]


@pytest.mark.parametrize("size", [0, 30, 900])
def test_a_damaged_cache_is_filled_anew(tmp_path, size):
    hits(run_in(tmp_path))
    for path in tmp_path.rglob("*.kernel"):
        os.truncate(path, size)
    assert [hits(run_in(tmp_path)) for _ in range(2)] == [0, 1]


def test_damaged_machine_code_is_never_run(tmp_path):
    hits(run_in(tmp_path))
    for path in tmp_path.rglob("*.kernel"):
        content = path.read_bytes()
        code = content.index(b"\x7fELF") + 64
        path.write_bytes(content[:code] + bytes(500) + content[code + 500 :])
    assert [hits(run_in(tmp_path)) for _ in range(2)] == [0, 1]


def test_a_cache_serves_at_another_path_and_for_another_installation(tmp_path):
    hits(run_in(tmp_path / "first"))
    (tmp_path / "first").rename(tmp_path / "moved")
    shutil.copytree(ROOT / "dmtool", tmp_path / "dmtool", ignore=shutil.ignore_patterns("__pycache__"))
    assert hits(run_in(tmp_path / "moved", cwd=tmp_path, PYTHONPATH=str(tmp_path))) == 1


def test_a_read_only_cache_serves_another_user():
    # Root gives up its rights only once all is imported, since Python itself may lie in root's own folder.
    become_nobody = (
        "import os, dmtool.kernels.hashing as h, dmtool.kernels.cache as c; c.module_digest(h.__name__)\n"
    )
    become_nobody += (
        "import numba.core.datamodel.models, numba.np.arraymath\nif os.getuid() == 0: os.setuid(65534)\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        hits(run_in(folder))
        for path in [Path(folder), *Path(folder).rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        assert hits(run_in(folder, become_nobody + SCRIPT)) == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the names are those of x86")
def test_a_cache_serves_another_processor_only_if_its_instructions_are_the_same(tmp_path):
    def hits_on(name, features):
        return hits(run_in(tmp_path, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features))

    assert hits_on("nehalem", "+sse2,+sse4.2,+popcnt,-avx,+aes") == 0
    assert hits_on("westmere", "+sse2,+sse4.2,+popcnt,-avx,-aes,+xsaves") == 1
    assert hits_on("westmere", "+sse2,+sse4.2,-popcnt,-avx") == 0
    assert [hits_on("x86-64-v2", "") for _ in range(2)] == [0, 1]
    assert hits_on("x86-64", "") == 0


@pytest.mark.parametrize(
    ("triple", "name", "features", "quickest"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon,+crc", "dotprod"),
        ("arm64-apple-darwin23", "apple-m1", "", "dotprod"),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "+neon,+crc", ""),
        ("aarch64-unknown-linux-gnu", "generic", "", ""),
        ("x86_64-unknown-linux-gnu", "x86-64-v3", "", "avx2"),
        ("x86_64-unknown-linux-gnu", "znver3", "+avx2,-avx512bw", "avx2"),
    ],
)
def test_each_processor_gets_its_quickest_dot_product(triple, name, features, quickest):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    context = Mock()
    context.codegen().magic_tuple.return_value = triple, name, features
    assert quickest_instructions(context) is INSTRUCTIONS[quickest]


def test_every_listed_signature_is_described_as_it_was_listed():
    for line in SIGNATURES_FILE.read_text("utf-8").splitlines():
        module, name, signature = json.loads(line)
        function = getattr(importlib.import_module(module), name).py_func
        assert len(signature) == function.__code__.co_argcount, "see tests/signatures.py"
        assert json.loads(json.dumps([describe(type_of(kind)) for kind in signature])) == signature


def test_an_unproven_numba_uses_its_own_cache(tmp_path):
    script = f"from dmtool.kernels import jit\njit.PROVEN_RELEASES = ()\n{SCRIPT}"
    assert [hits(run_in(tmp_path, script)) for _ in range(2)] == [0, 1]


def test_a_step_may_be_called_with_several_constants():
    step = inlined(lambda value, shift: value << shift)
    assert kernel(lambda value: step(value, 1) + step(value, 2))(1) == 6


def test_the_callers_own_numba_code_still_compiles_after_a_kernel():
    assert Strings.of(["owl"]).hashes().all()
    assert numba.njit(lambda size: np.zeros(size, np.uint64).sum() + min(size, 2))(3) == 2
