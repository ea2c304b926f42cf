import csv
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
@pytest.mark.slow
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


@pytest.fixture
def customers(cli):
    """Three segments by age and plan, under incomes that say nothing."""
    rng, lines = np.random.default_rng(0), ["CustomerID,age,income,plan,spend,remark"]
    for row in range(240):
        age = "" if row == 5 else round(25 + 20 * (row % 3) + rng.normal(), 1)
        plan, income = ["basic", "plus", "pro"][row % 3], rng.integers(20_000, 90_000)
        lines.append(f'C{row:03},{age},{income},{plan},{row % 4},"said {row}, once"')
    return cli.write("customers.csv", "\n".join(lines))


def records(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_a_note_names_the_column_that_drowns_the_others(cli, customers):
    notes = " ".join(cli.summary("kmeans", "fit", customers, "-k", 3, "--no-scale", "-o", "c.csv")["notes"])
    assert "Column income holds 100.0% of the variance" in notes and "--scale" in notes
    assert "variance" not in " ".join(cli.summary("kmeans", "fit", customers, "-k", 3, "--scale")["notes"])


@pytest.mark.parametrize("model", ["model.npz", "model.npy"])
def test_a_table_is_segmented_and_comes_back_with_its_clusters(cli, customers, model):
    flags = [
        "-k",
        "2:4",
        "--scale",
        "--weight-column",
        "spend",
        "--columns",
        "age,plan",
        "--report",
        "r.html",
    ]
    fitted = cli.summary(
        "kmeans",
        "fit",
        customers,
        *flags,
        "-o",
        model,
        "--representatives",
        "r.csv",
        "--keep-columns",
        "remark",
    )
    trials = np.loadtxt(cli.stdout.splitlines())
    assert trials[:, 0].tolist() == [2, 3, 4] and fitted["k"] == 3 == trials[trials[:, 2].argmax(), 0]
    assert "Silhouette by k" in (cli.folder / "r.html").read_text()
    assert cli.summary("kmeans", "score", model, customers, "--weight-column", "spend")[
        "cost"
    ] == pytest.approx(fitted["cost"])

    given = records(customers)
    cli("kmeans", "assign", model, customers, "--keep-columns", "all", "-o", "segments.csv")
    assigned = records(cli.folder / "segments.csv")
    assert [{name: row[name] for name in given[0]} for row in assigned] == given
    assert len({(row["cluster"], row["plan"]) for row in assigned}) == 3
    for row in records(cli.folder / "r.csv"):
        own = given[int(row["row"][1:])]
        assert (row["size"], row["age"], row["plan"], row["remark"]) == (
            "80",
            own["age"],
            own["plan"],
            own["remark"],
        )


def test_centres_carry_a_tables_names_in_its_own_units(cli, customers):
    cli("kmeans", "fit", customers, "-k", 3, "--scale", "--columns", "age,plan", "-o", "c.csv")
    assert "save -o NAME.npz" in cli.stderr
    centres = sorted(records(cli.folder / "c.csv"), key=lambda centre: float(centre["age"]))
    assert [float(centre["age"]) for centre in centres] == pytest.approx([25, 45, 65], abs=0.6)
    assert [float(centre["plan=plus"]) for centre in centres] == pytest.approx([0, 1, 0])


def test_text_and_libsvm_are_clustered_by_cosine(cli):
    texts = [f"{['owl wing nest', 'car wheel road'][row % 2]} word{row}" for row in range(300)]
    cli.write("texts.csv", "\n".join(["text", *texts]))
    cli.write("rows.svm", "".join(f"0 {1 + row % 2}:{row + 1} {10 + row}:0.1\n" for row in range(300)))
    for rows, flags in (("texts.csv", ["--text-column", "text"]), ("rows.svm", [])):
        cli(
            "kmeans",
            "fit",
            rows,
            "-k",
            2,
            "--metric",
            "cosine",
            *flags,
            "-o",
            "m.npz",
            "--representatives",
            "r.tsv",
        )
        found = [json.loads(line) for line in cli("kmeans", "assign", "m.npz", rows, "--json").splitlines()]
        assert len({(own["cluster"], row % 2) for row, own in enumerate(found)}) == 2
        assert all(0 <= own["cosine_distance"] < 0.7 for own in found)
    assert float(cli("kmeans", "score", "m.npz", "-", stdin=b"0 1:1 5000:1\n")) == pytest.approx(
        1 - 0.5**0.5, abs=1e-3
    )


def test_a_model_is_not_taken_for_what_it_is_not(cli, customers):
    cli("kmeans", "fit", POINTS, "-k", 2, "--metric", "cosine", "-o", "m.npz")
    assert "fitted with --metric cosine" in cli.refusal(
        "kmeans", "score", "m.npz", POINTS, "--metric", "euclidean"
    )
    assert "is a saved model" in cli.refusal("kmeans", "score", POINTS, "m.npz")
    arrays = dict(np.load(cli.folder / "m.npz"))
    later = json.loads(arrays["about"].item()) | {"format_version": 99}
    np.savez(cli.folder / "later.npz", **arrays | {"about": json.dumps(later)})
    assert "version 99" in cli.refusal("kmeans", "score", "later.npz", POINTS)
    refusal = cli.refusal("kmeans", "fit", customers, "-k", 2, "--weight-column", "age")
    assert "line 7" in refusal and "the weight is missing" in refusal


def test_a_table_of_centres_is_matched_by_name_or_says_what_it_lacks(cli, customers):
    cost = cli.summary("kmeans", "fit", POINTS, "-k", 5, "-o", "c.jsonl")["cost"]
    cli.write("turned.csv", "y,x\n" + "".join(f"{y},{x}\n" for x, y in ROWS))
    assert float(cli("kmeans", "score", "c.jsonl", "turned.csv")) == pytest.approx(cost)
    cli("kmeans", "fit", customers, "-k", 3, "-o", "c.csv")
    assert "fit with -o NAME.npz" in cli.refusal("kmeans", "score", "c.csv", customers)
