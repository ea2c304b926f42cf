import json

import numpy as np
import pytest

from tests import naive
from tests.generate import write_mixture
from tests.support import FIXTURES

POINTS = FIXTURES / "points.csv"
ROWS = np.loadtxt(POINTS, delimiter=",", skiprows=1)


@pytest.mark.parametrize(("name", "load"), [("c.npy", np.load), ("c.txt.gz", np.loadtxt)])
def test_fit_assign_and_score_agree(cli, name, load):
    summary = cli.summary("kmeans", "fit", POINTS, "-k", 5, "-o", name, "--representatives", "rows.tsv")
    distances = naive.squared_distances(ROWS, load(cli.folder / name))
    assert (summary["rows"], summary["dimensions"], summary["k"]) == (500, 2, 5)
    assert summary["cost"] == pytest.approx(distances.min(axis=1).mean()) and summary["cost"] < 2
    assert float(cli("kmeans", "score", name, POINTS)) == pytest.approx(summary["cost"])
    assigned = np.array(cli.rows("kmeans", "assign", name, POINTS), float)
    assert assigned == pytest.approx(np.c_[distances.argmin(axis=1), distances.min(axis=1)])
    nearest = distances.argmin(axis=0)
    assert np.array_equal(
        np.loadtxt(cli.folder / "rows.tsv"), np.c_[range(5), [100] * 5, nearest, ROWS[nearest]]
    )


def test_init_continues_and_ids_are_printed(cli):
    cli.write("start.txt", "9\n0\n")
    table = b"name;x\na;0\nb;1\nc;10\n"
    assert (
        cli("kmeans", "fit", "-", "--init", "start.txt", "--id-column", "name", stdin=table) == "10.0\n0.5\n"
    )
    lines = cli("kmeans", "assign", "start.txt", "-", "--id-column", 1, "--json", stdin=table).splitlines()
    assert json.loads(lines[2]) == {"cluster": 0, "squared_distance": 1, "id": "c"}


@pytest.mark.parametrize("method", ["hartigan", "lloyd", "minibatch", "coreset"])
def test_neither_workers_nor_the_file_format_change_a_byte(cli, method):
    write_mixture(cli.folder / "rows.npy", 32_000, 200, clusters=10)
    np.save(cli.folder / "other.npy", np.asfortranarray(np.load(cli.folder / "rows.npy")))
    flags = ["-k", 150, "--method", method, "--max-iter", 3]
    assert cli("kmeans", "fit", "rows.npy", *flags, "--workers", 1) == cli(
        "kmeans", "fit", "other.npy", *flags, "--workers", 3
    )


def test_refusals_name_the_cause(cli):
    assert "with -k" in cli.refusal("kmeans", "fit", POINTS)
    assert "distinct rows, 2" in cli.refusal("kmeans", "fit", "-", "-k", 3, stdin=b"0 1\n-0 1\n2 2\n")
    assert "have 3 dimensions, but the input has 2" in cli.refusal(
        "kmeans", "score", cli.write("c", "1 2 3"), POINTS
    )
    assert "no column 'z'" in cli.refusal("kmeans", "fit", POINTS, "-k", 2, "--columns", "x,z")


def test_the_report_has_its_three_charts(cli):
    cli("kmeans", "fit", POINTS, "-k", 5, "--columns", "x", "--report", "report.html")
    assert (cli.folder / "report.html").read_text().count("<svg") == 3
