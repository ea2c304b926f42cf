"""`--preset records`: records are compared by the cosine of their character n-grams, which are weighted by tf-idf.

- `cells` tidies the fields that are joined into a record's text.
- `vectors` counts each record's n-grams, and weights them by their rarity.
- `postings` indexes the rarest n-grams of a segment of the records, and finds the matches in it.
- `kernels` has the loops of that search, and says why it misses no pair.
- `matcher` gets pairs, duplicates or links from it.

The search uses these words:

- An item is a record, numbered across both sides.
- A gram is the id of an n-gram, which is its rank by document frequency. The rarest has the lowest.
- A search lines up the items that take part, and an item's place is its position in that line-up.
- A query is an item that looks for matches. It finds only items at later places, so each pair is found once.
- A segment is a range of places whose items are indexed together. They are its members.
"""
