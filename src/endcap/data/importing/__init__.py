"""Read the files and databases that shops already have.

A source gives `Sheet`s, a `Mapping` says which column is which field, `rows` converts or rejects each row,
and `orders` and `catalogue` make events and products of what is left. Nothing here touches the store.
"""
