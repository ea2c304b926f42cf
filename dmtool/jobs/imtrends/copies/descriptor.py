"""What is kept of a picture."""

import numpy as np

BLOBS, CELLS, COLOUR_CELLS = 24, 24, 6
STEPS_AN_OCTAVE = 32  # Of the logarithms below.

DESCRIPTOR = np.dtype(
    [
        ("hashes", "<u8", BLOBS),  # Bit 8v + u is the sign of the patch's DCT at u across and v down.
        (
            "blobs",
            "u1",
            (BLOBS, 3),
        ),  # Across and down, from 0 to 255; and log₂ of √area over the blob's scale.
        ("grey", "u1", (CELLS, CELLS)),  # The lowest bit says that a cell has texture.
        ("colour", "i1", (COLOUR_CELLS, COLOUR_CELLS, 2)),  # Cb and Cr.
        ("margins", "u1", 4),  # The plain bars that are left out: left, top, right, bottom, in 256ths.
        ("count", "u1"),  # Of blobs.
        ("aspect", "i1"),  # log₂ of width over height.
        ("spare", "u1", 2),  # Keeps the hashes aligned.
    ]
)
