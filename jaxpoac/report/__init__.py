"""A sweep's figures, and the page that holds them."""
