"""Keeps secrets encrypted at rest, and masks the named ones in events.

`Vault` reads its key from the disk, so the model catalogue and its settings call it in a thread.
"""
