"""imtrends beside FastWARC with pHash and PDQ, and beside faiss's binary range search."""

import functools
import itertools
import json
import multiprocessing
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from dmtool.engine.start import start_engine
from dmtool.io.output import whole_file
from dmtool.io.strings import Strings
from dmtool.jobs.imtrends.images import ImagePart, Images
from dmtool.jobs.imtrends.rows import IMAGE, new_rows
from dmtool.jobs.imtrends.table import write_table
from tests import crawls, edits
from tests.benchmarks.measure import Entry, dmtool, generated, peer, probed, serial_share


def write_photographs(path):
    """Crops of real photographs, four fifths of them as JPEGs of 500×375; the rest are cut-outs as PNG."""
    rng, pictures = np.random.default_rng(0), list(crawls.real_pictures())
    photographs = [
        image.convert("RGB") for source, image in pictures if source.suffix == ".jpg" and image.width >= 400
    ]
    cut_outs = [crawls.encoded(image, "PNG") for source, image in pictures if "tuxpaint" in source.parts]
    with open(path, "wb") as file:
        for number, photograph in zip(range(5000), itertools.cycle(photographs)):
            box = np.r_[rng.uniform(0, 0.15, 2), rng.uniform(0.85, 1, 2)] * (photograph.size * 2)
            body = crawls.encoded(
                photograph.resize((500, 375), Image.Resampling.LANCZOS, tuple(box)), quality=85
            )
            file.write(
                crawls.gzipped(
                    [
                        crawls.record(
                            f"http://a.example/{number}",
                            body if number % 5 else cut_outs[number // 5 % len(cut_outs)],
                        )
                    ]
                )
            )


def write_reposts(path, count):
    """Collages of four real photographs. Half are edited copies of another, by Zipf's law, over a year."""
    with multiprocessing.Pool() as pool, open(path, "wb") as file:
        file.writelines(pool.imap(partial(reposts, count), range(0, count, 1000)))


@functools.cache
def backgrounds():
    found = (
        image for source, image in crawls.real_pictures() if source.suffix == ".jpg" and image.width >= 400
    )
    return [image.convert("RGB").resize((500, 375)) for image in found]


def reposts(count, start):
    records = []
    for number in range(start, min(start + 1000, count)):
        rng = np.random.default_rng(number)
        picture = int((count / 2) ** rng.random()) * 2 if number % 2 else number
        choices, image = np.random.default_rng([picture, 1]), Image.new("RGB", (400, 300))
        for corner in ((0, 0), (200, 0), (0, 150), (200, 150)):
            x, y = choices.integers((300, 225))
            image.paste(
                backgrounds()[choices.integers(len(backgrounds()))].crop((x, y, x + 200, y + 150)), corner
            )
        image = list(edits.EDITS.values())[rng.integers(7)](image, rng) if number % 2 else image
        url, month = (
            f"http://site{number % 997}.example/{picture}/{number}.jpg",
            f"2014-{rng.integers(1, 13):02}",
        )
        records.append(crawls.record(url, crawls.encoded(image, quality=int(rng.integers(70, 90))), month))
    return crawls.gzipped(records, 1)


def write_hashes(path, count, months):
    """Half copy another, by Zipf's law, with about two bits changed. Like pHashes, all have 32 ones."""
    rng, rows = np.random.default_rng(0), new_rows(count)
    halves = np.tile(np.arange(63) < 31, (100_000, 1))
    drawn = np.concatenate(
        [
            np.packbits(np.c_[np.ones(100_000, bool), rng.permuted(halves, axis=1)], axis=1)
            for _ in range(0, count, 100_000)
        ]
    )
    hashes = drawn.view(">u8")[:count, 0].astype(np.uint64)
    copies = hashes[((count / 2) ** rng.random(count // 2)).astype(int)]
    for _ in range(4):
        a, b = (rng.integers(63, size=len(copies), dtype=np.uint64) for _ in range(2))
        differ = (copies >> a ^ copies >> b) & (rng.random(len(copies)) < 0.5)
        copies ^= differ << a | differ << b
    hashes[-len(copies) :] = copies
    rows["phash"] = rows["ahash"] = rng.permutation(hashes)
    shares = np.linspace(0.1, 1, months) ** 4
    shares[-1] = shares[:-1].sum() * 1.7 / 8.6 or 1  # The busiest month has 1.7 million of 10.3.
    rows["month"] = 12 * 1998 + rng.choice(months, count, p=shares / shares.sum())
    rows["width"], rows["height"], rows["state"], rows["crawl_month"] = 500, 375, IMAGE, -1
    urls = Strings.of(
        f"http://site{number * 7919 % 100_003}.example/images/{number}.jpg" for number in range(count)
    )
    with start_engine(1) as engine, whole_file(path) as output:
        part = ImagePart.store(engine.scratch, rows, urls, [("absent.warc.gz", "")], records=count)
        write_table(engine, Images.join(engine, [part]), output)


def figure(key):
    return lambda: f"{json.loads(Path('summary.json').read_text())[key]:,} {key}"


def f1():
    listed = subprocess.check_output(dmtool("", "imtrends members trends").command, text=True).splitlines()
    table = np.array([(line.split("/")[3], line.split("\t")[2]) for line in listed], int)
    return f"pairwise F1 {crawls.pairwise_f1(*table.T):.3f} on {len(table):,} images"


def photographs():
    return generated("photographs.warc.gz", write_photographs)


def many_photographs():
    return generated(
        "photographs-x5.warc.gz", lambda name: Path(name).write_bytes(5 * Path(photographs()).read_bytes())
    )


def hashing():
    path = photographs()
    command, lines = (
        f"imtrends hash {path} -o hashes.parquet --summary summary.json",
        partial(count_lines, "peer.tsv"),
    )
    return [
        dmtool("dmtool", command, figure("images")),
        peer("FastWARC + simplejpeg + PDQ", f"warc_hash.py pdq {path} peer.tsv", lines),
        dmtool("dmtool, --hashes-only", f"{command} --hashes-only", figure("images")),
        peer("FastWARC + simplejpeg + pHash", f"warc_hash.py phash {path} peer.tsv", lines),
    ]


def count_lines(path):
    return f"{len(Path(path).read_text().splitlines()):,} images"


def copies():
    entries = []
    for count in (20_000, 200_000):
        path, table = (
            generated(f"reposts-{count}.warc.gz", partial(write_reposts, count=count)),
            f"reposts-{count}.parquet",
        )
        entries += [
            dmtool(f"hash, {count:,}", f"imtrends hash {path} -o {table}", partial(bytes_each, table, count)),
            dmtool(f"cluster, {count:,}", f"imtrends cluster {table} -o trends", f1),
        ]
    return entries


def bytes_each(path, count):
    return f"{Path(path).stat().st_size / count:.0f} bytes a picture"


def one_month():
    return generated("month.parquet", partial(write_hashes, count=1_700_000, months=1))


def grouping():
    path = one_month()
    distinct = generated(
        "month.npy", lambda name: np.save(name, np.unique(pq.read_table(path, columns=["phash"])[0]))
    )
    command = f"imtrends cluster {path} -o trends --method radius --summary summary.json"
    return [
        dmtool("dmtool, table to page", command, figure("clusters")),
        dmtool("dmtool, --method meanshift", command.replace("radius", "meanshift"), figure("clusters")),
        peer("faiss, 3 tables", f"range_search.py {distinct} 3", figure("pairs")),
    ]


def all_months():
    path = generated("months.parquet", partial(write_hashes, count=10_300_000, months=200))
    command = probed(f"imtrends cluster {path} -o trends --method radius --summary summary.json")
    return [Entry("dmtool, table to page", command, lambda: f"{figure('clusters')()}, {serial_share()}")]


CASES = {
    "imtrends-hashing": hashing,
    "imtrends-copies": copies,
    "imtrends-grouping": grouping,
    "imtrends-full": all_months,
}
