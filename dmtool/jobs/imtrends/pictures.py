"""Reduces an image file to what is kept of it: the grey squares that its hashes come from, and its descriptor."""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash
from PIL import Image

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.describe import BLOB_PLANE_SIDE, describe
from dmtool.jobs.imtrends.dates import NO_MONTH, month_of
from dmtool.jobs.imtrends.kernels.image_hashes import HASH_SIDE, PHASH_SIDE, average_hashes, perceptual_hashes
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.kernels.jit import read_only
from dmtool.pictures import MIN_CONTRAST
from dmtool.pictures.decoding import (
    MemoryGuard,
    SizeLimits,
    Unusable,
    as_viewed,
    decode_shrunk,
    opened_image,
    read_exif,
)
from dmtool.pictures.pixels import lanczos

# Each process remembers so many pictures, of about 2.5 kB each.
RECENT_PICTURES = 8192


@dataclass(frozen=True)
class Picture:
    """What is kept of one image.

    Attributes:
        width: Its width as it is shown, in pixels.
        height: Its height.
        ahash_square: The 8 × 8 grey pixels that its aHash is taken from.
        phash_square: The 32 × 32 grey pixels that its pHash is taken from.
        exif_month: The month in which EXIF says that it was made, or NO_MONTH.
        descriptor: An array of one descriptor, or None if only hashes were asked for.
    """

    width: int
    height: int
    ahash_square: bytes
    phash_square: bytes
    exif_month: int
    descriptor: Array | None


# These are by their files' digests and the settings, with the one that was met last at the end.
_recent_pictures: OrderedDict[tuple[bytes, Hashing], Picture] = OrderedDict()


class Hashes(NamedTuple):
    """The two uint64 hashes of each of some pictures. The fields are named as `--hash` names them."""

    ahash: Array
    phash: Array


def decode(data: bytes, settings: Hashing, guard: MemoryGuard = nullcontext) -> Picture:
    """Decode an image file, and keep what hashing and grouping need of it.

    Args:
        data: The file's bytes.
        settings: The limits on its size, and how much to keep.
        guard: Keeps large pictures from being decoded at the same time.

    Raises:
        Unusable: If the image must be dropped.
    """
    limits = SizeLimits(settings.min_size, settings.max_pixels)
    if settings.hashes_only:
        image = decode_shrunk(data, limits, "L", PHASH_SIDE, guard)
    else:
        image = decode_shrunk(data, limits, "RGB", BLOB_PLANE_SIDE, guard)
    pixels = read_only(image.pixels)
    grey = read_only(lanczos(pixels, image.right, image.bottom, PHASH_SIDE))
    if int(grey.max()) - int(grey.min()) < MIN_CONTRAST:
        raise Unusable("blank")

    descriptor = None
    if not settings.hashes_only:
        descriptor = describe(pixels, image.right, image.bottom, min(image.width, image.height))

    if settings.full_decode:
        ahash_square, phash_square = _squares_as_in_imagehash(data, settings, guard)
    else:
        ahash_square = lanczos(grey, float(PHASH_SIDE), float(PHASH_SIDE), HASH_SIDE).tobytes()
        phash_square = grey.tobytes()
    exif_month = NO_MONTH if image.exif_date is None else month_of(*image.exif_date)
    return Picture(image.width, image.height, ahash_square, phash_square, exif_month, descriptor)


def decode_once(data: bytes, settings: Hashing, guard: MemoryGuard) -> Picture:
    """Do as `decode`, unless this process has lately decoded the same bytes. Crawls repeat many files."""
    # The digest need not resist forgery, since a perceptual hash is far easier to match on purpose.
    key = xxhash.xxh3_128_digest(data), settings
    picture = _recent_pictures.pop(key, None) or decode(data, settings, guard)
    _recent_pictures[key] = picture
    if len(_recent_pictures) > RECENT_PICTURES:
        _recent_pictures.popitem(last=False)
    return picture


def hashes_of(pictures: Sequence[Picture]) -> Hashes:
    """Return the aHash and the pHash of each picture."""
    ahash_pixels = np.frombuffer(b"".join(picture.ahash_square for picture in pictures), np.uint8)
    phash_pixels = np.frombuffer(b"".join(picture.phash_square for picture in pictures), np.uint8)
    return Hashes(
        ahash=average_hashes(ahash_pixels.reshape(-1, HASH_SIDE, HASH_SIDE)),
        phash=perceptual_hashes(phash_pixels.reshape(-1, PHASH_SIDE, PHASH_SIDE)),
    )


def _squares_as_in_imagehash(data: bytes, settings: Hashing, guard: MemoryGuard) -> tuple[bytes, bytes]:
    """Return the squares for aHash and pHash as the imagehash library makes them, from the picture at full size."""
    with opened_image(data, settings.max_pixels, guard) as image:
        grey = as_viewed(image, read_exif(image), "L")
        ahash_square = grey.resize((HASH_SIDE, HASH_SIDE), Image.Resampling.LANCZOS)
        phash_square = grey.resize((PHASH_SIDE, PHASH_SIDE), Image.Resampling.LANCZOS)
        return ahash_square.tobytes(), phash_square.tobytes()
