"""Near-duplicates among vectors, by an inverted file (Sivic and Zisserman, 2003; Jégou, Douze and Schmid, 2011).

- `read` reads a side's vectors.
- `directions` scales them to length 1, where a high cosine is a short distance.
- `lists` divides them into lists by k-means, and finds the lists that each vector probes.
- `segments` stores the lists' members, rounded to bytes.
- `queries` compares a block of vectors with the lists that they probe, and checks the candidates exactly.
- `inverted_file` puts those together, and measures how many pairs the search finds.
- `matcher` gets pairs or duplicates from it.

Rough distances come from `dmtool.kernels.codes`, which rounds each value of a vector to a byte. These are its words:

- A panel is 64 rounded vectors, and a tile is the table of squared distances from a few queries to one panel.
- A vector's facts are a few numbers that are kept beside its bytes. The one at ERROR is how far rounding has moved it.
  A search widens its radius by the errors of both vectors, so that rounding loses no pair.
"""
