"""`--effort fast`: good centres for dense rows in a fraction of the time, with no pass over all the rows.

- `estimate` has the entry, and estimates the cost of the centres from a sample.
- `regions` cuts a sample into regions that each get some of the centres.
- `rounded` clusters one region in memory, with its rows rounded to bytes.
- `kernels` has the loops of that.
"""
