"""Web archives and folders, as the images in them."""
