"""k-means on dense or sparse rows, for the jobs that need it.

Start at `driver.py`, which has the algorithm. It works through three abstract classes, and the packages `dense`
and `sparse` each implement them for their kind of points:

- An `Assignment` gives every row to its nearest centre, exactly. One such update is a *pass*.
- A `Partition` improves the clusters by Hartigan's moves. Trying to move each row once is a *sweep*.
- A `Strategy` says how to sample the rows and search the sample.

The *cost* is the weighted sum of squared distances from the rows to their centres. A cluster's *size* is the total
weight of its rows. *Work* is counted in multiplications. The limits on work and memory in this package are rules of
thumb, unless their comments derive them.
"""
