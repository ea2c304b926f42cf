"""Representative centres of many vectors."""
