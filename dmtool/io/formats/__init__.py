"""A class for each file format, which sniffs, splits, reads and writes it.

`base` says what a format is, and `catalog` lists the formats that the jobs share.
"""
