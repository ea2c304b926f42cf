"""`--method copies`: finds a picture's copies, even if they are cropped, mirrored, framed or captioned.

1. `describe` reduces a picture to a descriptor: hashes of its strongest `blobs`, and a small grid of cells.
2. `candidates` proposes pairs of descriptors whose hashes are near.
3. `compare` checks a pair. It finds the `placement` of one on the other, and measures how their `overlap` agrees.
4. `groups` gathers the copies around `centres`.

A version is a distinct descriptor. Identical files are one version, so they are compared only once.

The thresholds in this package were tuned together, on one half of the photographs, cut-outs, flags, icons and
screenshots that tests/benchmarks/copies.py uses. None has a measurement of its own, so each comment says only what
it guards against. Run that benchmark after changing one.
"""
