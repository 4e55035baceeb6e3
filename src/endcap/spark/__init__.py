"""The second engine. Nothing here but `settings` can be imported without the `spark` extra."""
