"""Which models there are, and how to talk to them."""
