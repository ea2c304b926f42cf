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
GRAPHICS = {
    "flags": ("iso-flags-png-320x240", 16),
    "icons": ("icons/Tango/32x32", 16),
    "screenshots": ("doc/debian-handbook/html/en-US", 100),
    "signs and letters": ("tuxpaint/stamps/symbols", 40),
}
SHARED = {
    "as they are": lambda image: image,
    "pillarboxed": lambda image: edits.boxed(image, sideways=True),
    "under one caption bar": lambda image: edits.captioned(image, edits.CAPTIONS[0]),
    "under one meme's words": lambda image: edits.meme(image, *edits.CAPTIONS[:2]),
    "under one watermark": edits.watermarked,
}


def pictures(folders, suffix, least):
    """Without frames of one scene, cartoons, and the mirror images that a package holds itself."""
    for path in (path for folder in folders for path in sorted((SHARE / folder).rglob(f"*.{suffix}"))):
        if not path.is_symlink() and not any(
            word in str(path) for word in ("/left", "/right", "mirror", "cartoon")
        ):
            with Image.open(path) as image:
                image.draft("RGB", (640, 640))
                if min(image.size) >= least and (suffix == "png" or max(image.size) < 2.2 * min(image.size)):
                    image.thumbnail((640, 640))
                    yield on_white(image)


def distinct(images, are_alike):
    """The packages hold some pictures twice. Those are told by their pixels, not by dmtool."""
    kept = []
    for image in images:
        pixels = np.asarray(image.resize((32, 32), Image.Resampling.BOX), float)
        if not any(are_alike(pixels, other) for other in kept):
            kept.append(pixels)
            yield image


def correlate(first, second):
    return np.corrcoef(first.mean(axis=2).ravel(), second.mean(axis=2).ravel())[0, 1] > 0.8


def clusters(images, format="JPEG"):
    """Each picture's, or a number of its own if it is dropped."""
    with tempfile.TemporaryDirectory() as folder:
        records = (
            record(f"http://a.example/{n}", encoded(image, format, quality=80))
            for n, image in enumerate(images)
        )
        Path(folder, "crawl.warc.gz").write_bytes(gzipped(records, 1))
        imtrends.build(Path(folder, "crawl.warc.gz"), Path(folder, "trends"))
        found = -1 - np.arange(len(images))
        for member in imtrends.members(Path(folder, "trends")):
            found[int(member["url"].rpartition("/")[2])] = member["cluster"]
    return found


def merged(images, format="JPEG"):
    return f"{len(images) - len(set(clusters(images, format)))} of {len(images)}"


def main(half):
    rng = np.random.default_rng(half)
    kinds = [
        list(distinct(pictures(PHOTOGRAPHS, "jpg", 200), correlate))[half::2],
        list(pictures(CUT_OUTS, "png", 120))[half::2],
    ]
    originals, cut = kinds[0] + kinds[1], len(kinds[0])
    copies = {name: [edit(image, rng) for image in originals] for name, edit in edits.EDITS.items()}
    together = clusters(sum(copies.values(), originals)).reshape(-1, len(originals))
    print(f"| Edit | {cut} photographs | {len(kinds[1])} cut-outs | Both, all edits in one crawl |")
    print("| --- | --: | --: | --: |")
    for place, (name, edited) in enumerate(copies.items(), 1):
        is_found = np.equal(*clusters(originals + edited).reshape(2, -1))
        shares = is_found[:cut].mean(), is_found[cut:].mean(), np.mean(together[0] == together[place])
        print(f"| {name} | {' | '.join(f'{share:.2f}' for share in shares)} |")
    print("\n| Different pictures | Wrongly merged |\n| --- | --: |")
    for name, edit in SHARED.items():
        print(f"| Photographs and cut-outs {name} | {merged(list(map(edit, originals)))} |")
    for name, (folder, least) in GRAPHICS.items():
        images = list(distinct(pictures([folder], "png", least), lambda a, b: np.abs(a - b).max() < 10))
        images = (
            images[half::2]
            if name == "flags"
            else [image for n, image in enumerate(images) if n // 8 % 2 == half]
        )
        print(f"| {name.capitalize()} | {merged(images, 'PNG')} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
