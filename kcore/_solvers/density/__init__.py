"""Kernel density estimates, with a small relative error wherever the query lies."""
