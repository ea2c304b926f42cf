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
        assert run.returncode == 0 and "Traceback" not in run.stderr and "dmtool: " not in run.stderr, (
            run.stderr
        )
    for number, (command, shown) in enumerate(examples):
        printed = (folder / f".printed-{number}").read_text("utf-8")
        assert shown is None or cells(printed) == cells(shown, roughly), f"{command}\n{printed}"
    return runs[0].stderr


@pytest.fixture
def env(cli):
    return cli.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|console|python)")], ids=lambda page: page.name
)
def test_examples_run(cli, env, cluster, page, request):
    if any("--embed" in command for command, _ in shell_examples(page)):
        request.getfixturevalue("minilm")
    run_examples(page, cli.folder, env | {"SCHEDULER": cluster.address, "SHARED": str(cli.scratch)})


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
