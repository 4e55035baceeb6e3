"""Events and products: reading them, checking them and turning them into arrays."""
