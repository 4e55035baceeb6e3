"""Hold-outs, metrics and the search over settings."""
