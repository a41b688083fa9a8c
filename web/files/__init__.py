"""The files panel: what it may reach, and how it shows each kind of file."""
