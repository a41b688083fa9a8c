"""Cells: many actions of one tool in one call, as sandboxed Python."""
