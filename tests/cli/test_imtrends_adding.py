"""A folder of trends that lives on: adding to it, and searching it."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import ImageOps

from dmtool.api import Options, imtrends
from tests import edits
from tests.cli.test_imtrends import files
from tests.crawls import encoded, gzipped, photograph, record
from tests.support import FIXTURES

ALONE = Options(workers=1)


def crawl(cli, name, month, pictures):
    """Write an archive that has these pictures in one month, and return its path."""
    records = (
        record(f"http://a.example/{name}/{n}", encoded(image), month) for n, image in enumerate(pictures)
    )
    return cli.write(f"{name}.warc.gz", gzipped(records))


def clusters(folder):
    """Return the cluster of each URL in a folder of trends."""
    return {member["url"]: member["cluster"] for member in imtrends.members(folder)}


@pytest.mark.parametrize("method", ["copies", "radius"])
def test_adding_keeps_numbers_and_thumbnails_and_needs_no_old_archive(cli, method):
    folder = cli.folder / "t"
    a, b, c = map(photograph, range(3))
    old = crawl(cli, "old", "2014-01", [a, a, b])
    imtrends.build(old, folder, grouping=imtrends.Grouping(method), options=ALONE)
    before = clusters(folder)
    thumbnails = {path.name: path.read_bytes() for path in folder.rglob("*.jpg")}
    old.unlink()
    copy = ImageOps.mirror(b) if method == "copies" else b.resize((160, 120))
    new = crawl(cli, "new", "2014-02", [c] * 9 + [copy] * 5)
    revisit = cli.write("revisit.warc", record("http://b.example/", encoded(a), "2014-02", "revisit"))
    summary = cli.summary("imtrends", "build", new, revisit, "--add-to", "t")
    after = clusters(folder)
    assert (summary["added"], summary["images"], summary["method"]) == (15, 18, method)
    assert before.items() < after.items()
    assert after["http://b.example/"] == 0
    assert after["http://a.example/new/9"] == 1
    assert after["http://a.example/new/0"] == 2
    assert thumbnails.items() < {path.name: path.read_bytes() for path in folder.rglob("*.jpg")}.items()
    once = files(folder)
    imtrends.build([new, revisit], folder, options=ALONE, add=True)
    assert files(folder) == once and not any(str(cli.folder).encode() in content for content in once.values())
    assert set(pq.read_table(next(folder.rglob("images.parquet")))["file"].to_pylist()) == {""}
    assert "keeps that" in cli.refusal("imtrends", "build", new, "--add-to", "t", "--method", "exact")


def test_runs_that_add_at_once_lose_nothing(cli):
    crawls = [crawl(cli, str(n), "2014-01", [photograph(n)]) for n in range(3)]
    for process in [cli.start("imtrends", "build", path, "--add-to", "t") for path in crawls]:
        process.communicate()
        assert process.returncode == 0
    assert sorted(clusters(cli.folder / "t").values()) == [0, 1, 2]


def test_a_released_folder_can_be_added_to_and_a_released_table_clusters_by_its_hashes(cli):
    release = FIXTURES / "released/9f16814"
    folder = shutil.copytree(release / "trends", cli.folder / "t")
    before = clusters(folder)
    for _ in range(2):
        imtrends.build(
            [release / "crawl.warc.gz", crawl(cli, "new", "2014-05", [photograph(0)])],
            folder,
            options=ALONE,
            add=True,
        )
        assert clusters(folder) == before | {"http://a.example/new/0": 3}
        assert imtrends.top(folder).outcome.figures["images"] == len(before) + 1
    assert {path.name for path in release.rglob("*.jpg")} < {path.name for path in folder.rglob("*.jpg")}
    summary = cli.summary("imtrends", "cluster", release / "hashes.parquet", "-o", "again")
    assert summary["method"] == "radius" and clusters(cli.folder / "again") == before


def test_search_finds_edited_pictures_and_names_the_member_that_matched(cli):
    rng = np.random.default_rng(0)
    a, b = map(photograph, range(2))
    meme = edits.meme(a, "SUCH", "WORDS")
    path = crawl(cli, "c", "2014-01", [a, a, meme, b])
    imtrends.build(path, cli.folder / "t", options=ALONE)
    wanted = [
        cli.write(f"{n}.jpg", encoded(image))
        for n, image in enumerate([meme, edits.cut(b, 0.2, rng), photograph(2)])
    ]
    printed = cli.rows("imtrends", "search", "t", *(path.name for path in wanted))
    assert [(row[2], row[5][-1], row[6]) for row in printed] == [("3", "2", "0.jpg"), ("1", "3", "1.jpg")]
    cli.write("wanted/broken.jpg", "no picture")
    cli.write("wanted/a.jpg", encoded(a))
    assert len(cli.rows("imtrends", "search", "t", "wanted", "--skip-bad")) == 1
    assert printed[0][4] == "0" != printed[1][4]
    assert [[row["url"] for row in rows] for rows in imtrends.search(cli.folder / "t", wanted)] == [
        [row[5]] for row in printed
    ] + [[]]


def test_a_table_holds_under_a_kilobyte_a_picture_and_less_with_hashes_only(cli):
    path = crawl(cli, "c", "2014-01", [photograph(n, (128, 96)) for n in range(150)])
    sizes = []
    for flags in ([], ["--hashes-only"]):
        cli("imtrends", "hash", path, "-o", "h.parquet", *flags)
        sizes.append((cli.folder / "h.parquet").stat().st_size / 150)
    assert sizes[0] < 1000 and sizes[1] < 150
