"""Scores models on a hold-out, and says whether a version may go live."""
