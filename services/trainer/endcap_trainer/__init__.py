"""Accepts training jobs, and tunes, fits and publishes models."""
