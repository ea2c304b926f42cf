"""Finds each month's most copied pictures in a web crawl. run.py has the steps, and trends.py defines the terms."""
