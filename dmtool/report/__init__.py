"""HTML pages and charts, made from a job's result."""
