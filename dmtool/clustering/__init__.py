"""k-means on dense or sparse rows, for the jobs that need it.

Start at `driver.py`, which has the algorithm. It works through three abstract classes, and the packages `dense`
and `sparse` each implement them for their kind of points:

- An `Assignment` gives every row to its nearest centre, exactly. One such update is a *pass*.
- A `Partition` improves the clusters by Hartigan's moves. Trying to move each row once is a *sweep*.
- A `Strategy` says how to sample the rows and search the sample.

Some other words have a fixed meaning here:

- The *cost* is the weighted sum of squared distances from the rows to their centres.
- A cluster's *size* is the total weight of its rows.
- A *norm* is a squared length.
- Clustering is *spherical* if rows and centres have length 1, as they do under the cosine metric. A cluster's
  *resultant* is then the length of the weighted sum of its rows.
- *Work* is counted in multiplications.

The limits on work and memory in this package are rules of thumb, unless their comments derive them.
"""
