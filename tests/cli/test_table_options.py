"""The options that say what a table holds: --categorical, --header and --no-header."""

import numpy as np
import pytest

from dmtool.errors import InputError
from dmtool.features.read import Examples, read_dataset
from dmtool.io.schema import CATEGORIES, NUMBERS
from dmtool.options import Options

QUESTIONS = (
    '"Which gas do plants take in?",oxygen,B\n"Which metal is liquid, as a rule?",mercury,C\n'
    '"Which gas do plants take in?",argon,A\n'
)

# The middle store differs from the other two, which no line through the stores' numbers can show.
SALES = "label,store,size\n" + "".join(f"{'aba'[row % 3]},{row % 3 + 1},{row % 5}\n" for row in range(90))


def test_lsh_reads_a_table_with_no_header_by_number(cli):
    cli.write("questions.csv", QUESTIONS)
    options = ["--no-header", "--text-field", "1"]
    assert cli.summary("lsh", "questions.csv", *options, "--emit", "unique", "-o", "out.csv")["items"] == 3
    assert (cli.folder / "out.csv").read_text().splitlines() == QUESTIONS.splitlines()[:2]
    assert cli.summary("lsh", "questions.csv", "--header", "--text-field", "1")["items"] == 2


def test_lsh_loses_no_first_row_that_may_be_a_record(cli):
    assert "--no-header" in cli.refusal("lsh", cli.write("questions.csv", QUESTIONS), "--text-field", "1")
    cli.write("headed.csv", "question,answer,id\n" + QUESTIONS)
    assert cli.summary("lsh", "headed.csv", "--text-field", "1")["items"] == 3


def test_svm_learns_a_column_of_numbers_as_categories(cli):
    cli.write("sales.csv", SALES)
    cli.summary("svm", "train", "sales.csv", "--categorical", "store", "-o", "model.npz")
    assert cli.summary("svm", "score", "model.npz", "sales.csv", "--categorical", "store")["accuracy"] == 1
    refusal = cli.refusal("svm", "predict", "model.npz", "sales.csv", "--categorical", "size")
    assert "'size' of sales.csv does not hold categories in the model" in refusal


@pytest.fixture
def read(inline, tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return read_dataset(inline, Examples([str(tmp_path / "table.csv")], Options(**options)))

    return read


def test_a_categorical_column_is_a_feature_even_if_it_looks_like_an_id_or_a_date(read):
    rows = "".join(f"{row % 2},2024-01-0{row % 3 + 1},{row}.5\n" for row in range(12))
    dataset = read("id,day,size\n" + rows, categorical="id,day")
    assert dataset.encoder.kinds == CATEGORIES * 2 + NUMBERS
    assert np.array_equal(dataset.matrix.load()[:, 1:].sum(axis=1), np.full(12, 2))


def test_a_categorical_column_must_be_a_feature(read):
    with pytest.raises(InputError, match=r"'store' .* is not among the features"):
        read(SALES, categorical="store", columns="size")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("2019,2020,2021\n4,5,6\n7,9,8\n", 2),
        ("2019,2020\n0.5,0.25\n", 1),
        ("2019,2020\n2001,2005\n1999,2003\n", 3),
    ],
)
def test_a_row_of_years_is_a_header_unless_more_years_follow(cli, text, rows):
    cli.write("years.csv", text)
    assert cli.summary("kmeans", "fit", "years.csv", "-k", 1)["rows"] == rows
