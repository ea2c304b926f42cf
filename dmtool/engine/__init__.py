"""Map and shuffle, on this process or on a pool. It knows nothing of data mining."""
