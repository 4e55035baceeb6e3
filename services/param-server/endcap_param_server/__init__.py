"""Distributes model versions, and decides which one is live."""
