"""Reading and writing tables as people keep them."""
