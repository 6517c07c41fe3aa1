"""Interpolation of scattered data by a kernel plus a polynomial."""
