"""All that reads or acts on one page."""
