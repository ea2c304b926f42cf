"""The vector reader: arrays, Parquet and text tables, all as one stored matrix."""
