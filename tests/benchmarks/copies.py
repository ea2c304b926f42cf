"""How well imtrends finds copies and parts look-alikes, on real pictures: python -m tests.benchmarks.copies [0|1]

Half 0 is for tuning. Half 1 is the default.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from dmtool.api import imtrends
from tests import edits
from tests.crawls import encoded, gzipped, on_white, record

SHARE = Path("/usr/share")
PHOTOGRAPHS = ["doc/opencv-doc/examples", "backgrounds/mate", "wallpapers"]
CUT_OUTS = [
    f"tuxpaint/stamps/{kind}" for kind in ("animals", "food", "plants", "clothes", "vehicles", "household")
]
# Paths with these words are frames of one scene, cartoons, or the mirror images that a package holds itself.
LEFT_OUT = ("/left", "/right", "mirror", "cartoon")
# Each kind of graphic has its folder, and the shortest side that is used.
GRAPHICS = {
    "flags": ("iso-flags-png-320x240", 16),
    "icons": ("icons/Tango/32x32", 16),
    "screenshots": ("doc/debian-handbook/html/en-US", 100),
    "signs and letters": ("tuxpaint/stamps/symbols", 40),
}
# These edits make different pictures look more alike.
SHARED = {
    "as they are": lambda image: image,
    "pillarboxed": lambda image: edits.boxed(image, sideways=True),
    "under one caption bar": lambda image: edits.captioned(image, edits.CAPTIONS[0]),
    "under one meme's words": lambda image: edits.meme(image, *edits.CAPTIONS[:2]),
    "under one watermark": edits.watermarked,
}


def pictures(folders, suffix, least_side):
    """Yield the pictures in some folders of /usr/share, on white, and without panoramic photographs."""
    paths = [path for folder in folders for path in sorted((SHARE / folder).rglob(f"*.{suffix}"))]
    for path in paths:
        if path.is_symlink() or any(word in str(path) for word in LEFT_OUT):
            continue
        with Image.open(path) as image:
            image.draft("RGB", (640, 640))
            is_panorama = suffix != "png" and max(image.size) >= 2.2 * min(image.size)
            if min(image.size) >= least_side and not is_panorama:
                image.thumbnail((640, 640))
                yield on_white(image)


def distinct(images, are_alike):
    """Yield each picture once, though the packages hold some twice. Their pixels tell those, and dmtool does not."""
    kept = []
    for image in images:
        pixels = np.asarray(image.resize((32, 32), Image.Resampling.BOX), float)
        if not any(are_alike(pixels, other) for other in kept):
            kept.append(pixels)
            yield image


def correlate(first, second):
    return np.corrcoef(first.mean(axis=2).ravel(), second.mean(axis=2).ravel())[0, 1] > 0.8


def are_nearly_equal(first, second):
    return np.abs(first - second).max() < 10


def clusters(images, format="JPEG"):
    """Group pictures as one crawl, and return each one's cluster. A dropped picture gets a negative one of its own."""
    records = [
        record(f"http://a.example/{place}", encoded(image, format, quality=80))
        for place, image in enumerate(images)
    ]
    cluster_of_image = -1 - np.arange(len(images))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "crawl.warc.gz").write_bytes(gzipped(records, level=1))
        imtrends.build(Path(folder, "crawl.warc.gz"), Path(folder, "trends"))
        for member in imtrends.members(Path(folder, "trends")):
            cluster_of_image[int(member["url"].rpartition("/")[2])] = member["cluster"]
    return cluster_of_image


def merged(images, format="JPEG"):
    """Say how many of some different pictures are taken for another."""
    return f"{len(images) - len(set(clusters(images, format)))} of {len(images)}"


def print_copies_found(photographs, cut_outs, rng):
    """Print the share of each edit's copies that is grouped with its original."""
    originals = photographs + cut_outs
    copies = {name: [edit(image, rng) for image in originals] for name, edit in edits.EDITS.items()}
    # This has a row for the originals, and then one for each edit.
    together = clusters(sum(copies.values(), originals)).reshape(-1, len(originals))
    print(
        f"| Edit | {len(photographs)} photographs | {len(cut_outs)} cut-outs | Both, all edits in one crawl |"
    )
    print("| --- | --: | --: | --: |")
    for place, (name, edited) in enumerate(copies.items(), 1):
        of_originals, of_copies = clusters(originals + edited).reshape(2, -1)
        is_found = of_originals == of_copies
        of_photographs = is_found[: len(photographs)].mean()
        of_cut_outs = is_found[len(photographs) :].mean()
        of_all_together = np.mean(together[0] == together[place])
        print(f"| {name} | {of_photographs:.2f} | {of_cut_outs:.2f} | {of_all_together:.2f} |")


def print_wrongly_merged(originals, half):
    """Print how many different pictures are merged, among those that share an edit and among graphics."""
    print("\n| Different pictures | Wrongly merged |\n| --- | --: |")
    for name, edit in SHARED.items():
        print(f"| Photographs and cut-outs {name} | {merged(list(map(edit, originals)))} |")
    for name, (folder, least_side) in GRAPHICS.items():
        images = list(distinct(pictures([folder], "png", least_side), are_nearly_equal))
        # Files with neighbouring names tend to look alike, so all but the flags are dealt to the halves in runs.
        run_length = 1 if name == "flags" else 8
        images = [image for place, image in enumerate(images) if place // run_length % 2 == half]
        print(f"| {name.capitalize()} | {merged(images, 'PNG')} |")


def main(half):
    photographs = list(distinct(pictures(PHOTOGRAPHS, "jpg", 200), correlate))[half::2]
    cut_outs = list(pictures(CUT_OUTS, "png", 120))[half::2]
    print_copies_found(photographs, cut_outs, np.random.default_rng(half))
    print_wrongly_merged(photographs + cut_outs, half)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
