"""Runs dmtool beside its peers, and prints the tables of docs/performance.md.

python -m tests.benchmarks [CASE-PREFIX ...] [--no-peers] [--write] [--data FOLDER]
"""

import argparse
import compileall
import os
import re
import sysconfig
from pathlib import Path

import dmtool
from tests.benchmarks import (
    back_ends,
    bandit,
    bandit_serving,
    estimators,
    imtrends,
    kmeans,
    labelled_coverage,
    lsh,
    matching,
    per_item,
    pictures,
    raw_tables,
    running,
    shards,
    svm,
    svm_regression,
)
from tests.benchmarks.measure import table

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
CASES = {
    **lsh.CASES,
    **matching.CASES,
    **pictures.CASES,
    **kmeans.CASES,
    **svm.CASES,
    **svm_regression.CASES,
    **bandit.CASES,
    **imtrends.CASES,
    **back_ends.CASES,
    **shards.CASES,
    **running.CASES,
}
TABLES = {
    "per-item": per_item.table,
    "bandit-coverage": bandit.coverage,
    "bandit-tables": labelled_coverage.coverage,
    **bandit_serving.TABLES,
    **estimators.TABLES,
    **kmeans.TABLES,
    **matching.TABLES,
    **pictures.TABLES,
    **raw_tables.TABLES,
}

parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES | TABLES)}")
parser.add_argument("cases", nargs="*", default=[""])
parser.add_argument("--no-peers", action="store_true", help="time dmtool alone")
parser.add_argument("--data", type=Path, default=Path(".benchmarks"), help="keeps the generated inputs")
parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
arguments = parser.parse_args()

for folder in (sysconfig.get_path("purelib"), Path(dmtool.__file__).parent):
    compileall.compile_dir(folder, quiet=2)  # Nobody pays for byte-compiling.
arguments.data.mkdir(exist_ok=True)
os.chdir(arguments.data)
for name, case in (CASES | TABLES).items():
    if name.startswith(tuple(arguments.cases)):
        measured = (
            case()
            if name in TABLES
            else table([entry for entry in case() if not (arguments.no_peers and entry.is_peer)])
        )
        print(f"### {name}\n\n{measured}\n", flush=True)
        if arguments.write:
            section = re.compile(rf"(^### {name}\n.*?)(^\|[^\n]*\n)+", re.MULTILINE | re.DOTALL)
            PAGE.write_text(section.sub(rf"\1{measured}\n", PAGE.read_text(), count=1))
