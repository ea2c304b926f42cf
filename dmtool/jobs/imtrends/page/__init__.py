"""The page of trends: which pictures it shows, their thumbnails, and its files.

`periods` chooses the pictures, `showcase` gathers what is shown of them, and `files` writes it out beside the page's
own scripts, which lie in this package.
"""
