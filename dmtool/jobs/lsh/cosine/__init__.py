"""Near-duplicates among vectors, by an inverted file (Sivic and Zisserman, 2003; Jégou, Douze and Schmid, 2011).

- `read` reads a side's vectors.
- `directions` scales them to length 1, where a high cosine is a short distance.
- `lists` divides them into lists by k-means, and finds the lists that each vector probes.
- `segments` stores the lists' members, rounded to bytes.
- `queries` compares a block of vectors with the lists that they probe, and checks the candidates exactly.
- `inverted_file` puts those together, and measures how many pairs the search finds.
- `matcher` gets pairs or duplicates from it.
"""
