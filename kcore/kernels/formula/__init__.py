"""A kernel from a user's NumPy function: traced into an expression, lowered to a graph, and checked against it."""
