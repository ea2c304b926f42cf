"""The hot loops of imtrends that work on pixels and on 64-bit hashes. Those that find copies are in copies/."""
