"""Map, reduce and shuffle: in this process, on a pool or on a Dask cluster. It knows nothing of data mining."""
