"""Near-duplicates among texts, shingles, vectors and pictures. `run` has the algorithm, and is the place to start.

These words have one meaning throughout:

- A side is the input, or the collection that it is matched with.
- An item is a record that was not skipped as bad. The items of all the sides are numbered in one series.
- A split is the piece of a side that one task reads, and it gives its records in batches. A block is a batch that has
  been read, and whose items have their numbers. In an index, however, a batch is all the input of one run.
- A keeper is an item that stays in a clean corpus. It claims the items that are like it, and those are dropped.
- The shuffle (`engine.shuffle`) brings together the rows that share a key. A row there is the number of whatever has
  the key, usually an item. To spill keys is to store them in scratch as a sorted run, whose records are 64-bit words
  with a key above a row.

A step that cannot be divided is often a map of one task, `(result,) = engine.map(step, [argument])`, so that a worker
can do it instead of the client.

The modules are these:

- Reading: `sides` opens a side, `documents` finds each record's text and id, `ngrams` makes its shingles, `mapping`
  reads it once, and `corpus` numbers its items.
- By Jaccard: `signing`, `buckets`, `sets`, `prefixes`, `crowds` and `checks`, in that order.
- By other measures: `containment`, the package `cosine` for vectors, and the package `tfidf` for records. Each search
  gives a `matchers.Matcher`.
- Earlier batches: the package `index`.
- Repeated lines and passages within the kept documents: the package `trimming`.
- Results: `search` gives them as records, `emit` writes them, and `statistics`, `summary` and `report` describe them.
"""
