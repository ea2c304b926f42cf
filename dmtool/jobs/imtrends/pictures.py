"""Decodes an image to what a viewer sees."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from PIL import Image, ImageOps, ImageSequence

from dmtool.engine import Array
from dmtool.errors import ignoring_damage, is_failure
from dmtool.jobs.imtrends.copies.describe import SIDE, describe
from dmtool.jobs.imtrends.dates import NO_MONTH
from dmtool.jobs.imtrends.kernels.pixels import flattened, lanczos
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.kernels.jit import read_only

# Not EPS, say, whose decoder starts Ghostscript.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "ICO", "AVIF")
MANY_PIXELS = 16_000_000
BYTES_PER_PIXEL = 16  # The most that a decoder needs.
LEAST_CONTRAST = 4
MOST_FRAMES = 48
HASHED_SIDE, REDUCED_SIDE = 32, 96
_ORIENTATION, _DATE, _EXIF, _DATE_TAKEN = 0x0112, 0x0132, 0x8769, 0x9003


Alone = Callable[[bool], AbstractContextManager[object]]  # As Scratch.alone.


class Unusable(Exception):
    """Its argument is the reason for dropping an image."""


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    small: bytes  # 8×8 grey.
    large: bytes  # 32×32 grey.
    exif_month: int
    descriptor: Array | None


class _Seen(NamedTuple):
    pixels: Array  # Rows, columns and one or three bands.
    size: tuple[int, int]  # In the file.
    factor: float  # By which `pixels` are smaller.
    exif_month: int = NO_MONTH

    @property
    def edges(self) -> tuple[float, float]:
        """The last pixels may stand for fewer than the others."""
        height, width = map(float, self.pixels.shape[:2])
        return min(self.size[0] / self.factor, width), min(self.size[1] / self.factor, height)


def decode(data: bytes, settings: Hashing, alone: Alone = nullcontext) -> Picture:
    mode, side = ("L", HASHED_SIDE) if settings.hashes_only else ("RGB", SIDE)
    seen = _plain_jpeg(data, settings, mode, side) or _any_picture(data, settings, mode, side, alone)
    pixels, descriptor = read_only(seen.pixels), None
    large = read_only(lanczos(pixels, *seen.edges, HASHED_SIDE))
    if int(large.max()) - int(large.min()) < LEAST_CONTRAST:
        raise Unusable("blank")
    hashed = lanczos(large, float(HASHED_SIDE), float(HASHED_SIDE), 8).tobytes(), large.tobytes()
    if not settings.hashes_only:
        descriptor = describe(pixels, *seen.edges, min(seen.size))
    small, large = _as_imagehash(data, settings, alone) if settings.full_decode else hashed
    return Picture(*seen.size, small, large, seen.exif_month, descriptor)


def _as_imagehash(data: bytes, settings: Hashing, alone: Alone) -> tuple[bytes, bytes]:
    with _opened(data, settings.max_pixels, alone) as image:
        grey = _as_seen(image, "L", _exif(image).get(_ORIENTATION, 1), 1)
        small, large = (
            grey.resize((side, side), Image.Resampling.LANCZOS).tobytes() for side in (8, HASHED_SIDE)
        )
    return small, large


def thumbnail(data: bytes, side: int, max_pixels: int, alone: Alone = nullcontext) -> bytes:
    """A new JPEG, with none of the original's bytes or metadata."""
    with _opened(data, max_pixels, alone) as image:
        image.draft("RGB", (side, side))
        seen = _as_seen(
            image, "RGB", _exif(image).get(_ORIENTATION, 1), max(max(image.size) // (2 * side), 1)
        )
        seen.thumbnail((side, side))
        seen.info = {}
        seen.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _plain_jpeg(data: bytes, settings: Hashing, mode: str, side: int) -> _Seen | None:
    """Most pictures are sound JPEGs with no EXIF, and simplejpeg decodes those in two thirds of Pillow's time."""
    head = data[: data.find(b"\xff\xda")] if data.startswith(b"\xff\xd8") else b""
    if not head or b"Exif" in head or b":Orientation" in head:
        return None
    with suppress(ValueError):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        is_usual = settings.min_size <= min(width, height) and width * height <= min(
            settings.max_pixels, MANY_PIXELS
        )
        if is_usual and colours in ("YCbCr", "Gray"):
            scale = 1 << min(max(min(width, height) // side, 1).bit_length() - 1, 3)
            if min(width, height) >= 2 * scale * REDUCED_SIDE:  # Pillow shrinks it further.
                return None
            pixels = simplejpeg.decode_jpeg(
                data, "GRAY" if mode == "L" else mode, False, True, -(-height // scale), -(-width // scale)
            )
            return _Seen(pixels, (width, height), scale)
    return None


def _any_picture(data: bytes, settings: Hashing, mode: str, side: int, alone: Alone) -> _Seen:
    with _opened(data, settings.max_pixels, alone) as image:
        if min(size := image.size) < settings.min_size:
            raise Unusable("tiny")
        drafted = image.draft(mode, (side, side))  # A JPEG can decode at an eighth of its size.
        exif, factor = _exif(image), max(min(image.size) // REDUCED_SIDE, 1)
        turn = exif.get(_ORIENTATION, 1)
        pixels = np.atleast_3d(np.asarray(_as_seen(image, mode, turn, factor)))
    shown, month = (size[1], size[0]) if turn in (5, 6, 7, 8) else size, _month(exif) if exif else NO_MONTH
    return _Seen(
        np.ascontiguousarray(pixels), shown, factor * (size[0] / drafted[1][2] if drafted else 1), month
    )


@contextmanager
def _opened(data: bytes, max_pixels: int, alone: Alone) -> Iterator[Image.Image]:
    usual_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    pixels = _webp_pixels(data)
    try:
        if pixels > max_pixels:
            raise Unusable("too_many_pixels")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(data), formats=FORMATS)
            # A JPEG is mostly decoded at an eighth of its size.
            pixels = image.width * image.height // (4 if image.format == "JPEG" else 1)
            with alone(pixels > MANY_PIXELS), closing(image):
                yield image
    except Unusable:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Unusable("too_many_pixels") from None
    except Exception as error:  # Each decoder has its own kinds.
        if is_failure(error):
            raise
        np.empty(pixels * BYTES_PER_PIXEL, np.uint8)  # WebP's and AVIF's report a lack of memory as damage.
        raise Unusable("svg" if b"<svg" in data[:4096] else "undecodable") from None
    finally:
        Image.MAX_IMAGE_PIXELS = usual_limit


def _webp_pixels(data: bytes) -> int:
    """From the header, since Pillow makes room for a WebP before it tells its size. 0 for any other picture."""
    # For each kind of WebP: the byte at which the width starts, its bits, and the bits from there to the height.
    layouts = {b"WEBPVP8 ": (26, 14, 16), b"WEBPVP8L": (21, 14, 14), b"WEBPVP8X": (24, 24, 24)}
    if data[8:16] not in layouts:
        return 0
    at, bits, step = layouts[data[8:16]]
    sides = int.from_bytes(data[at : at + 6], "little")
    return (sides % 2**bits) * ((sides >> step) % 2**bits)


def _as_seen(image: Image.Image, mode: str, turn: Any, factor: int) -> Image.Image:
    """Shrunk by the factor."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        image = _typical_frame(image)
    if turn in range(2, 9):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Sixteen bits, which convert() would clip.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        if image.width * image.height > MANY_PIXELS:  # NumPy's copy would double its memory.
            image, factor = image.reduce(factor), 1
        image, factor = Image.fromarray(flattened(np.asarray(image).view("<u4")[..., 0], factor)), 1
    image = image if image.mode == mode else image.convert(mode)
    return image.reduce(factor) if factor > 1 else image


def _typical_frame(animation: Image.Image) -> Image.Image:
    """The one most like the others. Many animations open on a blank, or on a title that they share with others."""
    frames = []
    with ignoring_damage():  # A viewer shows the frames before it.
        for frame in itertools.islice(ImageSequence.Iterator(animation), _frames_affordable(animation)):
            frames.append(
                np.asarray(frame.resize((16, 16), Image.Resampling.NEAREST).convert("RGBA"), int).reshape(
                    -1, 4
                )
            )
    pixels = np.array(frames)
    distances = np.abs(pixels[:, None] - pixels).mean(axis=(2, 3))
    is_blank, is_opening = np.ptp(pixels, axis=1).max(axis=1) < LEAST_CONTRAST, distances[0] < 1
    is_wanted = next(mask for mask in (~is_blank & ~is_opening, ~is_blank, is_opening) if mask.any())
    animation.seek(
        int(np.flatnonzero(is_wanted)[distances[np.ix_(is_wanted, is_wanted)].sum(axis=1).argmin()])
    )
    return animation.convert("RGBA")


def _frames_affordable(animation: Image.Image) -> int:
    return min(max(MANY_PIXELS // (animation.width * animation.height), 2), MOST_FRAMES)


def _exif(image: Image.Image) -> dict[int, Any]:
    image.load()  # Else asking a PNG would decode it, and damage to its pixels would pass for damage to its EXIF.
    with ignoring_damage():  # A viewer shows the picture all the same.
        exif = image.getexif()
        return {**exif, **exif.get_ifd(_EXIF)} if exif else {}
    return {}


def _month(exif: dict[int, Any]) -> int:
    dates = (
        re.match(r"((?:19|20)\d\d)\D(0[1-9]|1[0-2])\D", str(exif.get(tag))) for tag in (_DATE_TAKEN, _DATE)
    )
    return next((12 * int(date[1]) + int(date[2]) - 1 for date in dates if date), NO_MONTH)
