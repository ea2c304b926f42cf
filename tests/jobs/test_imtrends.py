import gzip
import io
import lzma
import os
import zipfile
from dataclasses import asdict

import brotlicffi
import numpy as np
import pytest
from PIL import Image

from dmtool.errors import InputError
from dmtool.jobs.imtrends.clusters import find_trends, top
from dmtool.jobs.imtrends.run import hash_crawl
from dmtool.jobs.imtrends.settings import Grouping, Hashing
from dmtool.jobs.imtrends.table import IMAGE, month_names
from dmtool.options import Options
from tests import crawls
from tests.crawls import encoded, gzipped, landscape, record

BODIES = [encoded(landscape(seed)) for seed in range(8)]
RECORDS = [record(f"http://a.example/{number}", body) for number, body in enumerate(BODIES)]


class Hashed:
    def __init__(self, engine, paths, skip_bad=False, **settings):
        crawl = hash_crawl(engine, list(map(str, paths)), Hashing(**settings), Options(skip_bad=skip_bad))
        self.images, self.counts = crawl.images, crawl.counts
        self.dropped = {reason: count for reason, count in asdict(self.counts.dropped).items() if count}
        places, rows = self.images.chosen(slice(0, None), IMAGE)
        columns = self.images.urls.load()[places], month_names(rows["month"]), rows["phash"]
        self.rows = list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.fixture
def hashed(inline, tmp_path):
    def hashed(*contents, **settings):
        for number, content in enumerate(contents):
            (tmp_path / f"crawl{number}").write_bytes(content)
        return Hashed(inline, [tmp_path / f"crawl{number}" for number in range(len(contents))], **settings)

    return hashed


def wacz(compression):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("datapackage.json", "{}")
        archive.writestr("archive/a.warc.gz", gzipped(RECORDS[:3]))
        archive.writestr("archive/b.warc", b"".join(RECORDS[3:]))
    return file.getvalue()


def arc_records():
    header = b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n"
    yield b"filedesc://a.arc 0.0.0.0 20200601000000 text/plain %d\n%s\n" % (len(header), header)
    for number, each in enumerate(RECORDS):
        block = each.partition(b"\r\n\r\n")[2][:-4]
        yield b"http://a.example/%d 192.0.2.1 20200601000000 image/jpeg %d\n%s\n" % (
            number,
            len(block),
            block,
        )


CONTAINERS = {
    "warc": b"".join(RECORDS),
    "warc.gz": gzipped(RECORDS),
    "gzipped whole": gzip.compress(b"".join(RECORDS)),
    "partly by record": gzipped([RECORDS[0], b"".join(RECORDS[1:])]),
    "xz": lzma.compress(b"".join(RECORDS)),
    "arc": b"".join(arc_records()),
    "arc.gz": gzipped(arc_records()),
    "wacz": wacz(zipfile.ZIP_STORED),
    "deflated wacz": wacz(zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("range_bytes", [1000, 7001, 1 << 22])
def test_any_container_cut_anywhere_gives_the_same_rows(hashed, monkeypatch, name, range_bytes):
    expected = hashed(CONTAINERS["warc"]).rows
    monkeypatch.setattr("dmtool.jobs.imtrends.crawl.RANGE_BYTES", range_bytes)
    assert hashed(CONTAINERS[name]).rows == expected and len(expected) == 8


@pytest.mark.parametrize("pack", [b"".join, lambda records: gzipped(records, level=0)])
def test_an_archive_inside_a_record_is_not_taken_for_records(hashed, monkeypatch, pack):
    monkeypatch.setattr("dmtool.jobs.imtrends.crawl.RANGE_BYTES", 9000)
    found = hashed(
        pack(
            [
                RECORDS[0],
                record("http://a.example/old.warc", pack(RECORDS[3:]), Content_Type="application/warc"),
                *RECORDS[1:3],
            ]
        )
    )
    assert (found.counts.records, found.counts.images) == (4, 3)


@pytest.mark.parametrize("name", ["warc", "warc.gz", "arc", "arc.gz"])
def test_a_cut_off_or_damaged_file_is_reported(hashed, name):
    whole = CONTAINERS[name]
    with pytest.raises(InputError, match=r"record at byte \d+: the file is cut off"):
        hashed(whole[:-100])
    assert (
        hashed(whole[:-100], skip_bad=True).counts.images,
        hashed(whole[:-100], skip_bad=True).counts.skipped,
    ) == (7, 1)
    middle = len(whole) * 7 // 16
    assert hashed(whole[:middle] + whole[middle + 50 :], skip_bad=True).counts.images in (6, 7)
    with pytest.raises(InputError, match="not a WARC"):
        hashed(b"hello\n")


def test_bodies_as_servers_send_them(hashed):
    body = BODIES[0]
    chunked = b"%x\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (100, body[:100], len(body) - 100, body[100:])
    sent = [
        (body, {"Content_Type": "IMAGE/png; charset=x"}),
        (chunked, {"Transfer_Encoding": "Chunked"}),
        (body, {"Transfer_Encoding": "chunked"}),
        (gzip.compress(body), {"Content_Encoding": "gzip"}),
        (brotlicffi.compress(body), {"Content_Encoding": "br"}),
    ]
    rows = hashed(
        gzipped(record(f"http://a.example/{n}", data, **headers) for n, (data, headers) in enumerate(sent))
    ).rows
    assert len(rows) == 5 and len({row[2] for row in rows}) == 1


def test_what_counts(hashed):
    first = [
        record("http://a.example/1", BODIES[0]),
        record("http://a.example/1", BODIES[0]),
        record("http://a.example/1", BODIES[1]),
        record("http://a.example/undated", BODIES[2], None),
        record("http://a.example/404", BODIES[3], status=404),
        record("http://a.example/page", BODIES[3], Content_Type="text/html"),
        record("http://a.example/large", BODIES[3] + bytes(20_000)),
        record("http://a.example/broken", b"oops"),
    ]
    revisits = [
        record("http://b.example/same", BODIES[0], None, "revisit"),
        record("http://b.example/later", BODIES[2], "2015-01", "revisit"),
        record(
            "http://a.example/1",
            b"",
            "2016-01",
            "revisit",
            304,
            {"WARC-Payload-Digest": None},
            Content_Type=None,
        ),
        record("http://b.example/lost", BODIES[7], kind="revisit"),
    ]
    found = hashed(gzipped(revisits), gzipped(first), max_bytes=20_000)
    assert [row[:2] for row in found.rows[:3]] == [
        ("http://b.example/same", "2014-03"),
        ("http://b.example/later", "2015-01"),
        ("http://a.example/1", "2016-01"),
    ]
    assert (found.counts.images, found.rows[0][2]) == (5, found.rows[3][2])
    assert found.dropped == {
        "repeated": 1,
        "undated": 1,
        "too_many_bytes": 1,
        "undecodable": 1,
        "no_original": 1,
    }
    assert ("http://a.example/undated", "2020-06") in [
        row[:2] for row in hashed(gzipped(first), date="crawl").rows
    ]


def test_a_folder_is_dated_by_exif_and_else_by_its_files(inline, tmp_path):
    (folder := tmp_path / "photos" / "trip").mkdir(parents=True)
    (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = "2009:07:01 10:00:00"
    for name, data in (
        ("a.JPG", encoded(landscape(0), exif=exif)),
        ("b.jpg", BODIES[1]),
        ("notes.txt", b"x"),
    ):
        (folder / name).write_bytes(data)
        os.utime(folder / name, (1394000000, 1394000000))
    assert [row[:2] for row in Hashed(inline, [folder.parent]).rows] == [
        ("photos/trip/a.JPG", "2009-07"),
        ("photos/trip/b.jpg", "2014-03"),
    ]


@pytest.mark.parametrize(
    ("names", "images", "dropped"),
    [
        ("aut-example.warc.gz", 46, {"tiny": 9}),
        ("ukwa-govuk-1.warc.gz", 7, {}),
        ("ukwa-govuk-2.warc.gz ukwa-govuk-1.warc.gz", 7, {"repeated": 7}),
        ("pywb-iana.warc.gz", 1, {"svg": 32}),
        ("pywacz-lists.warc", 0, {"svg": 3}),
        ("swb-brotli.warc.gz btrix-example.wacz", 0, {}),
    ],
)
def test_real_archives(inline, shared, names, images, dropped):
    found = Hashed(inline, [shared / "imtrends" / name for name in names.split()])
    assert (found.counts.images, found.dropped) == (images, dropped)


def test_the_warc_and_arc_of_one_crawl_give_the_same_hashes(inline, shared):
    warc, arc = (Hashed(inline, [shared / f"imtrends/aut-example.{kind}.gz"]) for kind in ("warc", "arc"))
    assert sorted(warc.rows) == sorted(arc.rows) and warc.counts.months == 18


def clusters_by_row(trends):
    groups = trends.groups.load()
    return np.repeat(groups["cluster"], groups["count"])[trends.members.load().argsort()]


@pytest.mark.parametrize(
    ("method", "least"), [("radius", 0.98), ("meanshift", 0.98), ("kmeans", 0.5), ("exact", 0.2)]
)
@pytest.mark.parametrize("months", [["2014-03"] * 5, ["2014-03", "2014-04", "2014-03", "2015-01", "2014-04"]])
def test_versions_of_a_picture_are_one_cluster_in_and_across_months(inline, hashed, method, least, months):
    files = [
        (seed, *version)
        for seed in range(40)
        for version in zip(crawls.versions(landscape(seed, (240, 180))), months, strict=True)
    ]
    found = hashed(
        gzipped(record(f"http://a.example/{n}", data, month) for n, (_, data, month) in enumerate(files))
    )
    trends = find_trends(inline, found.images, Grouping(method))
    assert crawls.pairwise_f1([file[0] for file in files], clusters_by_row(trends)) >= least
    if method == "kmeans" and len(set(months)) == 1:
        assert trends.clusters == 100


def test_rankings(inline, hashed):
    shown = [
        (0, "2014-01", ["a"] * 9),
        (0, "2014-03", ["a"] * 8),
        (1, "2014-03", ["a", "b", "c"]),
        (1, "2014-01", ["b"]),
        (2, "2014-03", ["a", "www.a"] * 2),
    ]
    records = [
        record(f"http://{host}.example/{picture}-{n}", BODIES[picture], month)
        for picture, month, hosts in shown
        for n, host in enumerate(hosts)
    ]
    trends = find_trends(inline, hashed(gzipped(records)).images, Grouping())
    march = trends.groups[trends.months[1].groups].load()
    best = {
        rank: march[top(march, rank, 1)][["count", "hosts", "rising"]].item()
        for rank in ("count", "hosts", "rising")
    }
    assert best == {"count": (8, 1, -1), "hosts": (3, 3, 2), "rising": (4, 1, 4)}
