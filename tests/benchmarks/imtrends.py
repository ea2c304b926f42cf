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
from dmtool.jobs.imtrends.dates import NO_MONTH
from dmtool.jobs.imtrends.images import ImagePart, Images
from dmtool.jobs.imtrends.rows import IMAGE, new_rows
from dmtool.jobs.imtrends.table import write_table
from tests import crawls, edits
from tests.benchmarks.measure import Entry, dmtool, generated, peer, probed, serial_share

REPOSTS_PER_TASK = 1000
MANY_REPOSTS = 60_000


def write_photographs(path):
    """Write a crawl of 5,000 images: crops of real photographs as JPEGs of 500 × 375, and every fifth a PNG cut-out."""
    rng = np.random.default_rng(0)
    pictures = list(crawls.real_pictures())
    photographs = [image.convert("RGB") for source, image in pictures if is_photograph(source, image)]
    cut_outs = [crawls.encoded(image, "PNG") for source, image in pictures if "tuxpaint" in source.parts]
    with open(path, "wb") as file:
        for number, photograph in zip(range(5000), itertools.cycle(photographs)):
            top_left = rng.uniform(0, 0.15, 2) * photograph.size
            bottom_right = rng.uniform(0.85, 1, 2) * photograph.size
            if number % 5:
                crop = photograph.resize((500, 375), Image.Resampling.LANCZOS, (*top_left, *bottom_right))
                body = crawls.encoded(crop, quality=85)
            else:
                body = cut_outs[number // 5 % len(cut_outs)]
            file.write(crawls.gzipped([crawls.record(f"http://a.example/{number}", body)]))


def is_photograph(source, image):
    return source.suffix == ".jpg" and image.width >= 400


def write_reposts(path, count):
    """Write a year's crawl of collages. Half of them are edited copies of another, which is chosen by Zipf's law."""
    with multiprocessing.Pool() as pool, open(path, "wb") as file:
        file.writelines(pool.imap(partial(reposts, count), range(0, count, REPOSTS_PER_TASK)))


@functools.cache
def backgrounds():
    """Return the real photographs that collages are cut from."""
    photographs = [image for source, image in crawls.real_pictures() if is_photograph(source, image)]
    return [image.convert("RGB").resize((500, 375)) for image in photographs]


def collage(picture):
    """Return the picture with this number, which is made of parts of four real photographs."""
    rng = np.random.default_rng([picture, 1])
    image = Image.new("RGB", (400, 300))
    for corner in ((0, 0), (200, 0), (0, 150), (200, 150)):
        x, y = rng.integers((300, 225)).tolist()
        background = backgrounds()[rng.integers(len(backgrounds()))]
        image.paste(background.crop((x, y, x + 200, y + 150)), corner)
    return image


def reposts(count, start):
    """Return one task's records. Even numbers are originals, and each URL names the original that it shows."""
    records = []
    for number in range(start, min(start + REPOSTS_PER_TASK, count)):
        rng = np.random.default_rng(number)
        if number % 2:
            picture = int((count / 2) ** rng.random()) * 2
            edit = list(edits.EDITS.values())[rng.integers(7)]
            image = edit(collage(picture), rng)
        else:
            picture = number
            image = collage(picture)
        url = f"http://site{number % 997}.example/{picture}/{number}.jpg"
        month = f"2014-{rng.integers(1, 13):02}"
        records.append(crawls.record(url, crawls.encoded(image, quality=int(rng.integers(70, 90))), month))
    return crawls.gzipped(records, level=1)


def near_copies(rng, count):
    """Return hashes of which half copy another, by Zipf's law, with about two bits changed.

    Like pHashes, all have 32 ones, and their first bit is one of those.
    """
    batch = 100_000
    first_bits = np.ones(batch, bool)
    other_bits = np.tile(np.arange(63) < 31, (batch, 1))
    batches = [
        np.packbits(np.column_stack([first_bits, rng.permuted(other_bits, axis=1)]), axis=1)
        for _ in range(0, count, batch)
    ]
    hashes = np.concatenate(batches).view(">u8")[:count, 0].astype(np.uint64)

    copies = hashes[((count / 2) ** rng.random(count // 2)).astype(int)]
    for _ in range(4):
        # Swapping two bits keeps the number of ones. Each round does that to half of the copies.
        bit = rng.integers(63, size=len(copies), dtype=np.uint64)
        other_bit = rng.integers(63, size=len(copies), dtype=np.uint64)
        changes = (copies >> bit ^ copies >> other_bit) & (rng.random(len(copies)) < 0.5)
        copies ^= changes << bit | changes << other_bit
    hashes[-len(copies) :] = copies
    return rng.permutation(hashes)


def write_hashes(path, count, months):
    """Write a table of generated hashes, with no pictures behind them, whose months grow busier."""
    rng = np.random.default_rng(0)
    rows = new_rows(count)
    rows["phash"] = rows["ahash"] = near_copies(rng, count)
    shares = np.linspace(0.1, 1, months) ** 4
    if months > 1:
        shares[-1] = shares[:-1].sum() * 1.7 / 8.6  # The busiest month has 1.7 million of 10.3.
    rows["month"] = 12 * 1998 + rng.choice(months, count, p=shares / shares.sum())
    rows["crawl_month"] = NO_MONTH
    rows["width"] = 500
    rows["height"] = 375
    rows["state"] = IMAGE
    urls = Strings.of(
        f"http://site{number * 7919 % 100_003}.example/images/{number}.jpg" for number in range(count)
    )
    with start_engine(1) as engine, whole_file(path) as output:
        part = ImagePart.store(engine.scratch, rows, urls, [("absent.warc.gz", "")], records=count)
        write_table(engine, Images.join(engine, [part]), output)


def figure(key):
    """Return a function that reports one figure of the last run's summary."""
    return lambda: f"{json.loads(Path('summary.json').read_text())[key]:,} {key}"


def f1():
    """Score the last run's clusters against the originals that the URLs of `reposts` name."""
    lines = subprocess.check_output(dmtool("", "imtrends members trends").command, text=True).splitlines()
    originals = [int(line.split("/")[3]) for line in lines]
    clusters = [int(line.split("\t")[2]) for line in lines]
    return f"pairwise F1 {crawls.pairwise_f1(originals, clusters):.3f} on {len(lines):,} images"


def photographs():
    return generated("photographs.warc.gz", write_photographs)


def many_reposts():
    return generated(f"reposts-{MANY_REPOSTS}.warc.gz", partial(write_reposts, count=MANY_REPOSTS))


def hashing(crawl):
    """Time the hashing of a crawl, with and without descriptors."""
    path = crawl()
    command = f"imtrends hash {path} -o hashes.parquet --summary summary.json"
    lines = partial(count_lines, "peer.tsv")
    return [
        dmtool("dmtool", command, figure("images")),
        peer("FastWARC + simplejpeg + PDQ", f"warc_hash.py pdq {path} peer.tsv", lines),
        dmtool("dmtool, --hashes-only", f"{command} --hashes-only", figure("images")),
        peer("FastWARC + simplejpeg + pHash", f"warc_hash.py phash {path} peer.tsv", lines),
    ]


def count_lines(path):
    return f"{len(Path(path).read_text().splitlines()):,} images"


def copies():
    """Time and score `--method copies` at two sizes."""
    entries = []
    for count in (20_000, 200_000):
        path = generated(f"reposts-{count}.warc.gz", partial(write_reposts, count=count))
        table = f"reposts-{count}.parquet"
        entries += [
            dmtool(f"hash, {count:,}", f"imtrends hash {path} -o {table}", partial(bytes_each, table, count)),
            dmtool(f"cluster, {count:,}", f"imtrends cluster {table} -o trends", f1),
        ]
    return entries


def write_wanted(folder, crawl_size):
    """Write 1,000 pictures to search for. Every other one is an edited copy of an original in a crawl of reposts."""
    Path(folder).mkdir()
    rng = np.random.default_rng(0)
    all_edits = list(edits.EDITS.values())
    for number in range(1000):
        picture = crawl_size + number if number % 2 else 2 * int(rng.integers(crawl_size // 2))
        image = all_edits[number // 2 % len(all_edits)](collage(picture), rng)
        image.save(Path(folder, f"{picture}-{number}.jpg"), quality=80)


def search():
    """Time and score the search for 1,000 pictures, beside building the folder that is searched."""
    wanted = generated(f"wanted-{MANY_REPOSTS}", partial(write_wanted, crawl_size=MANY_REPOSTS))
    return [
        dmtool(f"build, {MANY_REPOSTS:,}", f"imtrends build {many_reposts()} -o trends", f1),
        dmtool("search, 1,000", f"imtrends search trends {wanted} -o found.tsv", found),
    ]


def found():
    """Count the wanted pictures for which the last search found the right original, and those for which a wrong one."""
    right = set()
    wrong = set()
    for line in Path("found.tsv").read_text().splitlines():
        *_, url, wanted = line.split("\t")
        is_right = url.split("/")[3] == Path(wanted).stem.partition("-")[0]
        (right if is_right else wrong).add(wanted)
    return f"{len(right)} of 500 copies found, {len(wrong)} pictures matched wrongly"


def bytes_each(path, count):
    return f"{Path(path).stat().st_size / count:.0f} bytes a picture"


def one_month():
    return generated("month.parquet", partial(write_hashes, count=1_700_000, months=1))


def grouping():
    """Time the grouping of one large month by its hashes."""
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
    """Time the grouping of 200 months, and measure the share of it that is serial."""
    path = generated("months.parquet", partial(write_hashes, count=10_300_000, months=200))
    command = probed(f"imtrends cluster {path} -o trends --method radius --summary summary.json")
    return [Entry("dmtool, table to page", command, lambda: f"{figure('clusters')()}, {serial_share()}")]


CASES = {
    "imtrends-hashing": partial(hashing, photographs),
    "imtrends-large": partial(hashing, many_reposts),
    "imtrends-copies": copies,
    "imtrends-search": search,
    "imtrends-grouping": grouping,
    "imtrends-full": all_months,
}
