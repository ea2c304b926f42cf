"""How a log's articles were chosen, and so what the log can judge."""
