"""What one machine does for the sessions of the others, when it cannot leave that to their owner."""
