"""`--method copies`: finds a picture's copies, though they are cropped, mirrored, framed or captioned.

describe → candidates → compare → groups. A descriptor has hashes of a picture's blobs, which find copies and say how
they lie on each other, and a small picture in colour, on which a copy is checked.
"""
