"""Generated inputs, for tests and benchmarks. `python -m tests.generate` rewrites fixtures/."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests import crawls, naive

FIXTURES = Path(__file__).parent.parent / "fixtures"


def write_videos(path, count, shingles=100, universe=10_000, seed=0):
    """A tenth of the items copy another with up to 15% of its shingles replaced: Jaccard 0.74 to 1."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(universe, size=(count, shingles), dtype=np.int16)
    order = rng.permutation(count)
    copies, originals = order[: count // 10], order[count // 10 :]
    edited = np.arange(shingles) < rng.integers(shingles * 15 // 100 + 1, size=(len(copies), 1))
    rows[copies] = rng.permuted(
        np.where(edited, rows[copies], rows[rng.choice(originals, len(copies))]), axis=1
    )
    spelled = np.array([str(shingle) for shingle in range(universe)], object)
    with open(path, "w") as file:
        for item, row in enumerate(rows):
            file.write(f"VIDEO_{item:09d} {' '.join(spelled[row])}\n")


def documents(count, words=300, copies=0.1, changed=0.03, seed=0):
    """Words by Zipf's law. A share of the documents copy an earlier one, with up to a share `changed` of it changed."""
    rng = np.random.default_rng(seed)
    letters = np.array(list("etaoinshrdlcumwfgypbvké"))
    vocabulary = [
        "".join(rng.choice(letters, 2 + int(np.log(rank + 1) * rng.uniform(0.3, 0.9))))
        for rank in range(50_000)
    ]
    vocabulary = np.array(
        [
            word.title() + "." if n % 11 == 10 else word + "," * (n % 13 == 12)
            for n, word in enumerate(vocabulary)
        ],
        object,
    )

    def drawn(size):
        return (len(vocabulary) ** rng.random(size)).astype(int)

    earlier = [drawn(words)]
    for _ in range(count):
        if rng.random() < copies:
            original = earlier[rng.integers(len(earlier))]
            document = np.where(
                rng.random(len(original)) < rng.uniform(0, changed), drawn(len(original)), original
            )
        else:
            earlier = [*earlier[-999:], document := drawn(int(words * rng.uniform(0.3, 1.7)))]
        yield " ".join(vocabulary[document])


def write_corpus(path, **options):
    with open(path, "w") as file:
        file.writelines(
            json.dumps({"id": f"doc{n}", "text": text}, ensure_ascii=False) + "\n"
            for n, text in enumerate(documents(**options))
        )


def write_shards(path, folder, count, pack=bytes):
    """The file's lines in this many files. Each shard of a CSV file repeats its header."""
    lines = path.read_bytes().splitlines(keepends=True)
    header, suffix = (
        [lines.pop(0)] if path.suffix == ".csv" else [],
        path.suffix + ".gz" * (pack is not bytes),
    )
    Path(folder).mkdir()
    for shard in range(count):
        part = lines[len(lines) * shard // count : len(lines) * (shard + 1) // count]
        Path(folder, f"part-{shard:05}{suffix}").write_bytes(pack(b"".join(header + part)))


def write_mixture(path, rows, dimensions, clusters=300, seed=0):
    """Clusters of uneven size and spread that overlap: their centres lie closer together than their rows."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(scale=0.25, size=(clusters, dimensions)).astype(np.float32)
    shares, spreads = rng.lognormal(size=clusters), rng.uniform(0.8, 1.2, (clusters, 1)).astype(np.float32)
    table = np.lib.format.open_memmap(path, "w+", np.float32, (rows, dimensions))
    for start in range(0, rows, 20_000):
        chunk = table[start : start + 20_000]
        labels = rng.choice(clusters, len(chunk), p=shares / shares.sum())
        chunk[:] = centres[labels] + spreads[labels] * rng.standard_normal(chunk.shape, np.float32)


def customers(count, seed=0):
    """Rows whose churn follows from the plan, the spend, a gap in the age, and a word of the remark."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        plan, spend, age = (
            str(rng.choice(["basic", "plus", "pro"])),
            round(rng.lognormal(4, 0.5), 2),
            int(rng.integers(18, 80)),
        )
        words, has_age = (
            rng.choice(["slow", "fine", "quick", "bill", "phone", "help", "late", "good"], 3),
            rng.random() > 0.1,
        )
        odds = 2 * (plan == "basic") - (spend - 60) / 20 + 2 * (not has_age) + 3 * ("slow" in words) - 2
        yield {
            "id": f"c{number}",
            "joined": f"2020-{1 + number % 12:02}-{1 + number % 28:02}",
            "plan": plan,
            "spend": spend,
            "age": age if has_age else None,
            "remark": f"{words[0].title()}, {words[1]} and {words[2]}.",
            "churn": "yes" if odds + rng.logistic() > 0 else "no",
        }


def write_table(path, rows, **options):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **{"lineterminator": "\n"} | options)
        writer.writeheader()
        writer.writerows(rows)


def write_fixtures():
    write_table(FIXTURES / "customers.csv", list(customers(300)))
    rng = np.random.default_rng(0)
    points = np.repeat([[0, 0], [10, 0], [0, 10], [10, 10], [20, 5]], 100, axis=0) + rng.normal(size=(500, 2))
    np.savetxt(FIXTURES / "points.csv", rng.permutation(points), "%.3f", ",", header="x,y", comments="")
    for name, count in (("train.txt", 600), ("test.txt", 200)):  # A disc inside a ring: no plane parts them.
        rows = rng.uniform(-1, 1, (count, 4))
        labels = np.where(np.square(rows[:, :2]).sum(axis=1) < 0.64, 1, -1)
        np.savetxt(FIXTURES / name, np.c_[labels, rows], ["%+d"] + ["%.3f"] * 4)
    flags = "--events 4000 --pool 5 --lifetime 2000 -o clicks.txt.gz --articles articles.txt --quiet"
    subprocess.check_call(
        [sys.executable, "-m", "dmtool", "bandit", "simulate", *flags.split()], cwd=FIXTURES
    )
    (FIXTURES / "crawl.warc.gz").write_bytes(crawls.gzipped(crawls.small_crawl()))
    crawls.landscape(5, (320, 240)).save(FIXTURES / "photo.jpg")
    write_corpus(FIXTURES / "corpus.jsonl", count=100, words=80, copies=0.25)
    write_videos(FIXTURES / "videos.txt", 300, shingles=60)
    pairs = naive.similar_pairs(naive.read_sets(FIXTURES / "videos.txt"), 0.85)
    (FIXTURES / "duplicates.txt").write_text("".join(f"{int(a[6:])}\t{int(b[6:])}\n" for a, b, _ in pairs))


if __name__ == "__main__":
    write_fixtures()


def people(count, seed):
    """Records of made-up words, among which about every third name comes again with a slip."""
    rng = np.random.default_rng(seed)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = np.array(["".join(parts) for parts in np.random.default_rng(0).choice(syllables, (3000, 3))])
    records = []
    for first, last, town, chance in zip(*rng.choice(words, (3, count)), rng.random(count), strict=True):
        record = {"name": f"{first} {last}", "town": str(town)}
        if records and chance < 1 / 3:
            original = records[rng.integers(len(records))]
            slip = rng.integers(len(original["name"]))
            record = original | {"name": original["name"][:slip] + original["name"][slip + 1 :]}
        records.append(record)
    return records
