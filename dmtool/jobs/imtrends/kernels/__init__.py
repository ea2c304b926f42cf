"""imtrends' hot loops."""
