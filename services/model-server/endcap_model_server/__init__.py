"""Shards score their slice of the products; the router fans out, merges and ranks."""
