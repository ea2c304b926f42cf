"""A task that ends long after it was run again elsewhere changes nothing."""

import pytest

from tests.every_job import JOBS, results
from tests.support import FIXTURES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("job", sorted(set(JOBS) - {"embeddings"}))
def test_every_job(cli, data, job):
    assert results(cli, job, data, module="tests.stale") == results(cli, job, data)


@pytest.mark.parametrize("method", ["hartigan", "lloyd"])
@pytest.mark.parametrize("flags", [[], ["--metric", "cosine"]])
def test_passes_of_kmeans_that_follow_each_other(cli, data, method, flags):
    command = ["kmeans", "fit", data / "rows.npy", "--columns", "1-8", "-k", 40, "--method", method, *flags]
    assert cli(*command, module="tests.stale") == cli(*command)


def test_sparse_rows_and_rows_without_a_direction(cli):
    cli.write(
        "rows.svm",
        "".join(f"0 {row % 7 + 1}:1 {row % 900 + 9}:{row % 5}\n" for row in range(3000)) + "0 1:0\n",
    )
    cli("kmeans", "fit", "rows.svm", "-k", 5, "--metric", "cosine", "-o", "model.npz")
    for command in (["fit", "rows.svm", "-k", 5], ["assign", "model.npz", "rows.svm"]):
        assert cli("kmeans", *command, module="tests.stale") == cli("kmeans", *command)


def test_a_crawl_with_repeats(cli):
    command = ["imtrends", "hash", FIXTURES / "crawl.warc.gz", FIXTURES / "crawl.warc.gz"]
    assert cli(*command, module="tests.stale") == cli(*command)
