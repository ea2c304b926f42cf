"""Finds each month's most copied pictures in a web crawl. run.py has the steps.

The package uses these terms:

- A row is what is kept of one record or file that may be an image; see rows.py.
- An image is one URL's file in one month, and a picture is what several images may show.
- A cluster is a picture's number, which it keeps through the months.
- A group is the images of one cluster in one month.
- A version is the images that cannot be told apart: they have one descriptor or, without descriptors, one hash.
- A centre is the version that the other versions of a picture were matched with.
- A host is the registered domain of an image's URL.
- The place of a row, a hash or a month is its index in its array.
"""
