"""Accepts events and products, keeps histories live, and drains into the lake."""
