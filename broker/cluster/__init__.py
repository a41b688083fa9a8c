"""Lets several machines share one Moorage: who is there, and messages between them over NATS."""
