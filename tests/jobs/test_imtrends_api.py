"""The API's function for each command: what it returns, what it streams, and when its folder appears."""

import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dmtool.api import InputError, Options, imtrends, open_session
from dmtool.io import RecordWriter, whole_file
from dmtool.jobs.imtrends import queries, tabulating
from tests.crawls import encoded, gzipped, photograph, record

INLINE = Options(workers=1)


def write_crawl(path, seeds, month="2014-03"):
    records = [
        record(f"http://a.example/{month}/{place}", encoded(photograph(seed)), month)
        for place, seed in enumerate(seeds)
    ]
    path.write_bytes(gzipped(records))
    return path


def counting_calls(monkeypatch, module, name):
    """Return a list that grows by one with each call of a module's function."""
    calls = []
    function = getattr(module, name)

    def counted(*arguments):
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(module, name, counted)
    return calls


@pytest.fixture
def crawl(tmp_path):
    return write_crawl(tmp_path / "crawl.warc.gz", [0, 0, 1])


@pytest.fixture
def folder(tmp_path, crawl):
    imtrends.build(crawl, tmp_path / "trends", options=INLINE)
    return tmp_path / "trends"


def test_hash_and_cluster_on_one_session_do_what_build_does(tmp_path, crawl, folder):
    with open_session(INLINE) as session:
        hashed = imtrends.hash(crawl, tmp_path / "hashes.parquet", session=session)
        built = imtrends.cluster(tmp_path / "hashes.parquet", tmp_path / "clustered", session=session)
    assert hashed.outcome.sentence == "Hashed 3 images."
    assert built.outcome.sentence == "Found 2 pictures among 3 images."
    assert (built.images, built.clusters, built.added) == (3, 2, None)
    assert pickle.loads(pickle.dumps(built)) == built
    assert imtrends.members(tmp_path / "clustered") == imtrends.members(folder)


def test_hash_writes_text_by_its_name_and_never_over_an_input(tmp_path, crawl):
    imtrends.hash(crawl, tmp_path / "hashes.csv", options=INLINE)
    assert (tmp_path / "hashes.csv").read_text().splitlines()[0] == "url,month,width,height,ahash,phash"
    with pytest.raises(InputError, match="also an input"):
        imtrends.hash(tmp_path, crawl, options=INLINE)


def test_a_folder_that_the_caller_opened_changes_only_when_it_is_committed(tmp_path, folder):
    later = write_crawl(tmp_path / "later.warc.gz", [2], "2014-04")
    with imtrends.open_folder(folder, add=True) as opened:
        assert imtrends.build(later, opened, options=INLINE).added == 1
    assert len(imtrends.members(folder)) == 3
    with imtrends.open_folder(folder, add=True) as opened:
        imtrends.build(later, opened, options=INLINE)
        opened.commit()
    assert len(imtrends.members(folder)) == 4


def test_members_go_to_an_output_and_are_then_not_held(tmp_path, folder):
    with whole_file(tmp_path / "members.tsv") as file:
        listing = imtrends.members(folder, cluster=1, output=RecordWriter(file))
    assert (tmp_path / "members.tsv").read_text() == "http://a.example/2014-03/2\t2014-03\t1\n"
    assert listing == []
    assert listing.outcome.sentence == "The folder has 2 pictures among 3 images."


def test_search_skips_bad_pictures_and_decodes_each_only_once(monkeypatch, folder):
    decodings = counting_calls(monkeypatch, queries, "decode")
    histories = imtrends.search(
        folder, [b"no picture", encoded(photograph(0))], options=Options(1, skip_bad=True)
    )
    assert histories.pictures == ["picture 1"]
    assert [[month["count"] for month in history] for history in histories] == [[2]]
    assert histories.outcome.figures["matches"] == 2
    assert histories.outcome.notes == ["Skipped 1 given picture that could not be used."]
    assert len(decodings) == 2


def test_a_radius_is_refused_where_it_would_have_no_effect(tmp_path, crawl):
    with pytest.raises(InputError, match="has no radius"):
        imtrends.build(crawl, tmp_path / "t", grouping=imtrends.Grouping("copies", radius=4), options=INLINE)


@pytest.mark.parametrize("radius", [None, 8])
@pytest.mark.parametrize("batch_pictures", [1, 2, 3])
def test_search_writes_the_same_whatever_its_batches(monkeypatch, tmp_path, folder, radius, batch_pictures):
    pictures = [encoded(photograph(seed)) for seed in (7, 8, 1, 0, 9, 1, 9)]
    histories = imtrends.search(folder, pictures, radius, INLINE)
    assert [len(history) for history in histories] == [0, 0, 1, 1, 0, 1, 0]

    monkeypatch.setattr(queries, "BATCH_PICTURES", batch_pictures)
    written = imtrends.search(folder, pictures, radius, INLINE, output=tmp_path / "found.parquet")
    assert written.outcome.figures == histories.outcome.figures
    assert pq.read_table(tmp_path / "found.parquet").to_pylist() == [
        line | {"picture": name}
        for name, history in zip(histories.pictures, histories, strict=True)
        for line in history
    ]


def test_search_never_writes_over_a_picture_in_a_folder_of_queries(tmp_path, folder):
    picture = tmp_path / "wanted" / "photo.jpg"
    picture.parent.mkdir()
    picture.write_bytes(encoded(photograph(0)))
    with pytest.raises(InputError, match="input"):
        imtrends.search(folder, [picture.parent], options=INLINE, output=picture)
    assert picture.read_bytes() == encoded(photograph(0))


def test_an_array_of_paths_is_not_taken_for_one_picture(tmp_path):
    path = tmp_path / "photo.jpg"
    path.write_bytes(encoded(photograph(0)))
    paths = [str(path), str(path)]
    assert imtrends.hashes(np.array(paths)).tolist() == imtrends.hashes(paths).tolist()
    with pytest.raises(InputError, match="list of pictures"):
        imtrends.hashes(np.array(str(path)))


def test_adding_by_hashes_tabulates_each_month_once(monkeypatch, tmp_path, crawl):
    imtrends.build(crawl, tmp_path / "trends", grouping=imtrends.Grouping("radius"), options=INLINE)
    tabulations = counting_calls(monkeypatch, tabulating, "_tabulate")
    later = write_crawl(tmp_path / "later.warc.gz", [1, 2], "2014-04")
    imtrends.build(later, tmp_path / "trends", options=INLINE, add=True)
    assert len(tabulations) == 2
    assert [member["cluster"] for member in imtrends.members(tmp_path / "trends", "2014-04")] == [1, 2]


def test_a_folder_of_trends_among_the_inputs_adds_no_images(tmp_path, folder):
    assert list(folder.rglob("*.jpg"))
    assert imtrends.build(tmp_path, folder, options=INLINE).images == 3


def test_grey_pixels_may_have_an_axis_of_one_channel():
    grey = np.asarray(photograph(0).convert("L"))
    assert imtrends.hashes([grey[..., None]]) == imtrends.hashes([grey])
    with pytest.raises(InputError, match="give a list"):
        imtrends.hashes(grey[..., None])


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 1), (np.uint16, 4095), (np.int32, 100_000)])
def test_an_opened_tiff_of_readings_is_seen_as_its_file_is(tmp_path, dtype, largest):
    readings = np.asarray(photograph(0).convert("L")) / 255 * largest
    Image.fromarray(readings.astype(dtype)).save(tmp_path / "a.tiff")
    with Image.open(tmp_path / "a.tiff") as image:
        assert imtrends.hashes([image]) == imtrends.hashes([tmp_path / "a.tiff"])


@pytest.mark.parametrize("hashes", [[1, 2.5], np.array([1, 2], np.float32)])
def test_hashes_that_are_floats_are_refused(hashes):
    with pytest.raises(InputError, match="hashes must be integers"):
        imtrends.group(hashes)
