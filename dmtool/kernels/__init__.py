"""The numba functions that several jobs share. They work on plain arrays, and do no I/O.

Three conventions hold throughout:

- Text is an array of UTF-8 bytes, `data`, followed by `bits.PADDING` spare bytes. Its strings are the spans
  `data[starts[i] : ends[i]]`.
- An index is often wrapped in `u64`. That spares the code which numba adds to wrap a negative index round.
- A large result is usually written into an array that the caller allocates.
"""
