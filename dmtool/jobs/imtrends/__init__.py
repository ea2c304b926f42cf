"""Each month's hottest images in a web crawl."""
