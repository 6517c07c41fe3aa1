"""Compile: what a kernel becomes. A graph is made of plain values, sees no data, and never runs the engine."""
