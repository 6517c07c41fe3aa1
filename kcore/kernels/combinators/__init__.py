"""Kernels made of other kernels. Operators and methods build them; each compiles to one graph."""
