"""A short run imports no large library that it does not use."""

import re
import subprocess
import sys

import pytest

from tests.support import FIXTURES

UNUSED = {"pandas", "pydantic", "scipy.linalg", "scipy.special", "rich", "matplotlib", "fsspec"}


@pytest.mark.parametrize(
    "command",
    [
        "lsh {0}/videos.txt --threshold 0.9 --emit clusters --include *.txt",
        "svm train {0}/train.txt -C 1 -o model.npz",
        "kmeans fit {0}/points.csv -k 5 --no-scale",
        "bandit replay {0}/clicks.txt.gz --policy linucb,random",
        "imtrends build {0}/crawl.warc.gz -o trends/",
    ],
)
def test_what_a_run_on_a_fixture_imports(cli, command):
    arguments = command.format(FIXTURES).split()
    cli(*arguments)  # Compiling imports much more.
    timed = [sys.executable, "-X", "importtime", "-m", "dmtool", *arguments]
    run = subprocess.run(timed, cwd=cli.folder, env=cli.env, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\S+)\n", run.stderr))
    # A package whose import was refused is listed too, but none of its modules is.
    assert "numba.core" in imported
    assert not [name for name in imported if name.rpartition(".")[0] in UNUSED]


@pytest.mark.parametrize("flag", ["--workers=two", "--workers=1.5", "--threshold=high", "--emit=all"])
def test_typer_still_refuses_a_bad_value(cli, flag):
    assert f"Invalid value for '{flag.partition('=')[0]}'" in cli.refusal(
        "lsh", FIXTURES / "videos.txt", flag
    )
