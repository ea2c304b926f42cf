"""Generated pictures and web archives."""

import base64
import gzip
import hashlib
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

REAL_PICTURES = [Path("/usr/share/tuxpaint/stamps"), Path("/usr/share/doc/opencv-doc/examples")]
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


def landscape(seed, size=(160, 120)):
    """A sky, a sun, hills and trees, different for every seed."""
    rng, (width, height) = np.random.default_rng(seed), (2 * size[0], 2 * size[1])
    top, low, ground = rng.integers(20, 160, 3), rng.integers(170, 256, 3), rng.integers(10, 120, 3)
    image = Image.fromarray(np.linspace(top, low, height).astype(np.uint8)[:, None]).resize((width, height))
    draw, across = ImageDraw.Draw(image), np.linspace(0, width, 60)
    draw.circle(
        rng.uniform(0.1, 0.9, 2) * (width, height / 2), rng.uniform(0.08, 0.2) * height, (255, 244, 200)
    )
    for depth in (0.5, 0.25, 0):
        waves = sum(np.sin(across / width * rng.uniform(2, 16) + rng.uniform(0, 7)) for _ in range(3))
        ridge = height * (0.85 - 0.7 * depth + 0.08 * waves)
        draw.polygon(
            [(0, height), *zip(across, ridge, strict=True), (width, height)],
            tuple((ground + depth * (low - ground)).astype(int)),
        )
    for x, tall in rng.uniform((0, 0.3), (width, 0.9), (rng.integers(2, 5), 2)):
        draw.polygon(
            [(x, height * (1 - tall)), (x - tall * height / 6, height), (x + tall * height / 6, height)],
            tuple(ground // 3),
        )
    return image.resize(size, Image.Resampling.LANCZOS)


def photograph(seed, size=(320, 240)):
    """Colour with detail at every scale, as a real one has."""
    rng, pixels = np.random.default_rng(seed), np.full((size[1], size[0], 3), 128.0)
    for step, strength in ((96, 34), (40, 24), (16, 17), (6, 10), (2, 5)):
        shape = size[1] // step + 2, size[0] // step + 2
        noise = (128 + 30 * (rng.normal(size=(*shape, 1)) + rng.normal(size=(*shape, 3)) / 2)).clip(0, 255)
        pixels += (
            (
                np.asarray(Image.fromarray(noise.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC))
                - 128.0
            )
            * strength
            / 30
        )
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encoded(image, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def on_white(image):
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def versions(image):
    """As it is, recompressed, brightened, trimmed by 2% and shrunk."""
    flat, (width, height) = on_white(image), image.size
    trimmed = flat.crop((width / 100, height / 100, width * 0.99, height * 0.99))
    edited = (
        ImageEnhance.Brightness(flat).enhance(1.15),
        trimmed,
        flat.resize((width // 2, height // 2), Image.Resampling.LANCZOS),
    )
    return [encoded(image, "PNG"), encoded(flat, quality=40), *(encoded(each, quality=85) for each in edited)]


def real_pictures():
    """From Debian's tuxpaint-stamps-default and opencv-doc."""
    for path in sorted(
        path for folder in REAL_PICTURES for path in folder.rglob("*") if path.suffix in (".png", ".jpg")
    ):
        with Image.open(path) as image:
            if min(image.size) >= 100 and image.mode in ("RGB", "RGBA", "P", "L", "LA"):
                image.thumbnail((640, 640))
                yield path, image.copy()


def modified(month):
    return f"Mon, 10 {MONTHS[int(month[5:]) - 1]} {month[:4]} 12:00:00 GMT"


def record(url, body, month="2014-03", kind="response", status=200, warc=None, **headers):
    """One WARC record. A revisit takes the body that it refers to."""
    headers = {"Content_Type": "image/jpeg", "Last_Modified": month and modified(month)} | headers
    http = f"HTTP/1.1 {status} OK\r\n" + "".join(
        f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value
    )
    block = f"{http}\r\n".encode() + (b"" if kind == "revisit" else body)
    fields = {
        "WARC-Type": kind,
        "WARC-Target-URI": url,
        "WARC-Date": "2020-06-01T00:00:00Z",
        "Content-Length": len(block),
    }
    fields |= {"WARC-Payload-Digest": f"sha1:{base64.b32encode(hashlib.sha1(body).digest()).decode()}"}
    fields |= {"Content-Type": "application/http; msgtype=response", **(warc or {})}
    return (
        (
            "WARC/1.0\r\n"
            + "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
            + "\r\n"
        ).encode()
        + block
        + b"\r\n\r\n"
    )


def gzipped(records, level=6):
    return b"".join(gzip.compress(each, level, mtime=0) for each in records)


def small_crawl():
    """Eighteen pictures that rise and fade over a year. Picture 0 is on one site only; there are spacers too."""
    rng, spacer = np.random.default_rng(0), encoded(Image.new("P", (1, 1)), "GIF")
    for picture in range(18):
        image = landscape(picture, (192, 144))
        bodies = [
            encoded(image, quality=70),
            encoded(image, quality=30),
            encoded(image.resize((96, 72)), quality=70),
        ]
        peak, height, stored = rng.uniform(2, 10), rng.uniform(3, 16), set()
        for month in range(12):
            for copy in range(round(height * np.exp(-(((month - peak) / 3) ** 2)))):
                version, host = rng.choice(3, p=[0.6, 0.2, 0.2]), rng.integers(12) if picture else 0
                url = f"http://site{host}.example/pictures/{picture}/{month}-{copy}.jpg"
                yield record(
                    url,
                    bodies[version],
                    f"2014-{month + 1:02}",
                    "revisit" if version in stored else "response",
                )
                stored.add(version)
        yield record(f"http://site{picture}.example/spacer.gif", spacer, Content_Type="image/gif")


def pairwise_f1(truths, clusters):
    def pairs(*columns):
        counts = np.unique(np.c_[columns], axis=0, return_counts=True)[1]
        return (counts * (counts - 1) // 2).sum()

    return 2 * pairs(truths, clusters) / (pairs(truths) + pairs(clusters))
