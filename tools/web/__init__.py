"""Reading and searching the web. Nothing here acts on a page."""
