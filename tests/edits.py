"""The edits that a picture meets on its way round the web."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

CAPTIONS = ("WHEN THE BUILD PASSES", "ME ON A MONDAY", "nobody expects this one", "TOP TEXT GOES HERE")


def written(image, text, place, size, fill="white", outline="black"):
    """`place` and `size` are shares of the picture's height."""
    height = min(size * image.height, 1.6 * image.width / len(text))
    layer, font = Image.new("RGBA", image.size), ImageFont.load_default(max(height, 6))
    stroke = max(round(height / 14), 1) if outline else 0
    ImageDraw.Draw(layer).text(
        (image.width / 2, place * image.height),
        text,
        fill,
        font,
        "mm",
        stroke_width=stroke,
        stroke_fill=outline,
    )
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def cut(image, share, rng):
    corner = rng.uniform(0, share, 2)
    return image.crop(tuple((np.r_[corner, corner + 1 - share] * (image.size * 2)).round()))


def boxed(image, sideways=False, colour="black"):
    bar = round(0.17 * (image.width if sideways else image.height))
    return ImageOps.expand(image, (bar, 0) if sideways else (0, bar), colour)


def captioned(image, text, at_top=True):
    bar = round(0.22 * image.height)
    framed = ImageOps.expand(image, (0, bar * at_top, 0, bar * (not at_top)), "white")
    return written(framed, text, 0.09 if at_top else 0.91, 0.09, "black", None)


def meme(image, top, bottom):
    return written(written(image, top, 0.1, 0.12), bottom, 0.9, 0.12)


def watermarked(image, place=0.5):
    return written(image, "© stock.example", place, 0.13, (255, 255, 255, 128), None)


EDITS = {
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "10% cut": lambda image, rng: cut(image, 0.1, rng),
    "25% cut": lambda image, rng: cut(image, 0.25, rng),
    "square thumbnail": lambda image, rng: ImageOps.fit(image, (150, 150), Image.Resampling.LANCZOS),
    "letterboxed": lambda image, rng: boxed(image, rng.random() < 0.5),
    "caption bar": lambda image, rng: captioned(image, rng.choice(CAPTIONS), rng.random() < 0.5),
    "text over it": lambda image, rng: written(
        image, rng.choice(CAPTIONS), rng.choice([0.12, 0.5, 0.85]), 0.11
    ),
    "meme": lambda image, rng: meme(image, *rng.choice(CAPTIONS, 2)),
    "shrunk": lambda image, rng: image.resize(
        [max(side // 3, 32) for side in image.size], Image.Resampling.LANCZOS
    ),
    "grey": lambda image, rng: image.convert("L"),
    "watermarked": lambda image, rng: watermarked(image, rng.choice([0.5, 0.9])),
    "brightened": lambda image, rng: ImageEnhance.Brightness(image).enhance(1.15),
}
