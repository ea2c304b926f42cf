"""Near-duplicates among texts, sets of shingles and vectors. `run` has the algorithm, and is the place to start.

An item is a good record, and a side is the input or what it is matched with.

- Reading: `sides` opens a side, `documents` finds each record's text and id, `ngrams` makes its shingles, `mapping`
  reads it once, and `corpus` numbers its items.
- By Jaccard: `signing`, `buckets`, `sets`, `prefixes`, `crowds` and `checks`, in that order.
- By other measures: `containment`, and the package `cosine`. Each search gives a `matchers.Matcher`.
- Earlier batches: the package `index`.
- Results: `search` gives them as records, `emit` writes them, and `summary` and `report` describe them.
"""
