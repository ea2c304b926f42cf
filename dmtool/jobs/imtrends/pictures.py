"""Decodes an image to what a viewer sees."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from PIL import Image, ImageOps, ImageStat

from dmtool.errors import ignoring_damage, is_failure
from dmtool.jobs.imtrends.sightings import NO_MONTH

# Not EPS, say, whose decoder starts Ghostscript.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "ICO", "AVIF")
MANY_PIXELS = 16_000_000
BYTES_PER_PIXEL = 16  # The most that a decoder needs.
LEAST_CONTRAST = 4
NEARLY_WHITE = 235
_ORIENTATION, _DATE, _EXIF, _DATE_TAKEN = 0x0112, 0x0132, 0x8769, 0x9003
_LANCZOS = Image.Resampling.LANCZOS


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


def decode(data: bytes, max_pixels: int, min_size: int, is_full: bool, alone: Alone = nullcontext) -> Picture:
    with _opened(data, max_pixels, alone) as image:
        if min(image.size) < min_size:
            raise Unusable("tiny")
        width, height = image.size
        # A JPEG can decode at an eighth of its size.
        drafted = None if is_full else image.draft("L", (32, 32))
        exif = _exif(image)
        turn = exif.get(_ORIENTATION, 1)
        grey = _as_seen(image, "L", turn)
        box = drafted[1] if drafted and turn == 1 else None
        large = grey.resize((32, 32), _LANCZOS, box, None if is_full else 3.0)
        small = (grey if is_full else large).resize((8, 8), _LANCZOS)
    darkest, brightest = cast(tuple[int, int], large.getextrema())
    if brightest - darkest < LEAST_CONTRAST:
        raise Unusable("blank")
    size = (height, width) if turn in (5, 6, 7, 8) else (width, height)
    return Picture(*size, small.tobytes(), large.tobytes(), _month(exif) if exif else NO_MONTH)


def thumbnail(data: bytes, side: int, max_pixels: int, alone: Alone = nullcontext) -> bytes:
    """A new JPEG, with none of the original's bytes or metadata."""
    with _opened(data, max_pixels, alone) as image:
        image.draft("RGB", (side, side))
        seen = _as_seen(image, "RGB", _exif(image).get(_ORIENTATION, 1))
        seen.thumbnail((side, side))
        seen.info = {}
        seen.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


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


def _as_seen(image: Image.Image, mode: str, turn: Any) -> Image.Image:
    if turn in range(2, 9):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Sixteen bits, which convert() would clip.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    colour, alpha = image.convert(mode), image.getchannel("A")
    grey = colour if mode == "L" else image.convert("L")
    visible = ImageStat.Stat(_sampled(grey), _sampled(alpha).point([0] * 32 + [255] * 224))
    # On a white page, as most are. What is nearly white itself was made for a dark one.
    page = Image.new(
        mode, image.size, "black" if visible.count[0] and visible.mean[0] > NEARLY_WHITE else "white"
    )
    page.paste(colour, mask=alpha)
    return page


def _sampled(band: Image.Image) -> Image.Image:
    return band.resize((min(band.width, 64), min(band.height, 64)), Image.Resampling.NEAREST)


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
