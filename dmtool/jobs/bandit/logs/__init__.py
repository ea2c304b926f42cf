"""Click logs in any of their layouts, all as blocks of events."""
