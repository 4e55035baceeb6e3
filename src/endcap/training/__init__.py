"""The steps from a snapshot of the lake to a published version."""
