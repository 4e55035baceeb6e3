"""Keep a model current between trainings.

What has changed is a function of the version, the newest events and the catalogue, whatever order they came in.
`counting` and `learning` work it out in one place, and `refreshing` applies it wherever a part of the model is held.
"""
