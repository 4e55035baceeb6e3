"""The shapes that models train into, and the one path from a customer to a list."""
