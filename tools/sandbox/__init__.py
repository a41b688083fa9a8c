"""The sandbox: what it shows of the disk, and how a program is started in it."""
