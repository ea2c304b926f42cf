"""The manual stays true: its commands run, its links lead somewhere, and its reference is the program's."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests import reference
from tests.cluster import Cluster
from tests.support import FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Those marked `shell` or `yaml` set things up, and are not run."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def shell_examples(page):
    """Each command, with the output that a `console` block shows for it."""
    for language, block in re.findall(
        r"^```(sh|console)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    ):
        examples = re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]
        shown = [example.split("\n", 1) for example in examples]
        yield from shown if language == "console" else [(block, None)]


def cells(text, read=float):
    return [
        read(cell) if re.fullmatch(r"-?\d+\.\d+", cell) else cell
        for cell in re.split(r"[\s,]+", text.strip())
    ]


def roughly(cell):
    """Sums of floats differ a little between processors."""
    return pytest.approx(float(cell), rel=0.01)


def run_examples(page, folder, env):
    shutil.copytree(FIXTURES, folder / "fixtures", dirs_exist_ok=True)
    examples = list(shell_examples(page))
    script = "".join(
        f"{{ {command}\n}} > .printed-{number}\n" for number, (command, _) in enumerate(examples)
    )
    commands = [["bash", "-euo", "pipefail", "-c", script], ["python", "-c", "".join(blocks(page, "python"))]]
    runs = [subprocess.run(own, cwd=folder, env=env, capture_output=True, text=True) for own in commands]
    for run in runs:
        has_complaint = re.search(
            r"Traceback|dmtool: (?!\[)", run.stderr
        )  # A line of progress has a bracket.
        assert run.returncode == 0 and not has_complaint, run.stderr
    for number, (command, shown) in enumerate(examples):
        printed = (folder / f".printed-{number}").read_text("utf-8")
        assert shown is None or cells(printed) == cells(shown, roughly), f"{command}\n{printed}"
    return runs[0].stderr


@pytest.fixture
def env(cli):
    return cli.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def s3_env(s3):
    """The environment that finds the buckets of the manual."""
    lines = (FIXTURES / "corpus.jsonl").read_bytes().splitlines(keepends=True)
    s3.make_bucket("raw", {f"news/part-{number}.jsonl": b"".join(lines[number::2]) for number in range(2)})
    s3.make_bucket("clean", {})
    return s3.env


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|console|python)")], ids=lambda page: page.name
)
@pytest.mark.slow
def test_examples_run(cli, env, cluster, page, request):
    if any("--embed" in command for command, _ in shell_examples(page)):
        request.getfixturevalue("minilm")
    if any("s3://" in command for command, _ in shell_examples(page)):
        env |= request.getfixturevalue("s3_env")
    run_examples(page, cli.folder, env | {"SCHEDULER": cluster.address, "SHARED": str(cli.scratch)})


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_no_example_compiles_after_precompile(cli, env, s3_env, minilm):
    cache = cli.folder / "kernels"
    env |= s3_env | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run(["dmtool", "--precompile"], env=env, check=True)
    compiled = set(cache.rglob("*.kernel"))
    with Cluster(cli.folder, env=env) as cluster:
        for page in PAGES:
            (folder := cli.folder / page.stem).mkdir()
            run_examples(page, folder, env | {"SCHEDULER": cluster.address, "SHARED": str(cli.scratch)})
    assert compiled and set(cache.rglob("*.kernel")) == compiled, "see tests/signatures.py"


def test_the_readme_runs_under_spawn(cli, env):
    assert (
        run_examples(ROOT / "README.md", cli.folder, env | {"DMTOOL_START_METHOD": "spawn"}).count("seconds=")
        >= 5
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run: python -m tests.reference"


def test_each_help_has_an_example():
    for name, command in reference.commands():
        assert re.search(rf"Example:\s+{name} ", command.help), name


def test_an_option_has_one_form_everywhere():
    """But for lists of choices, which differ by job, and `tune`, which takes lists of values."""
    forms = defaultdict(set)
    for name, command in reference.commands():
        for own in command.params:
            is_choice = own.param_type_name == "option" and own.metavar is None and not own.is_flag
            if own.param_type_name == "option" and not is_choice and not name.endswith("tune"):
                forms[own.opts[0]].add((tuple(own.opts), own.metavar, own.is_flag))
    assert not {flag: found for flag, found in forms.items() if len(found) > 1}


def test_help_is_grouped_by_topic(cli):
    assert re.findall(r"^(\w[\w ]*):$", cli("svm", "train", "--help"), re.MULTILINE) == [
        "Arguments", "Method", "Input", "Judging", "Output", "Summary and gates", "Running",
    ]  # fmt: skip


@pytest.mark.parametrize("job", ["lsh", "svm", "kmeans", "bandit", "imtrends"])
def test_every_api_function_has_a_docstring(job):
    module = importlib.import_module(f"dmtool.api.{job}")
    assert [
        name
        for name in module.__all__
        if inspect.isfunction(own := getattr(module, name)) and not own.__doc__
    ] == []
