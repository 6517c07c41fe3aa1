"""Compile: what a kernel becomes. A graph is made of plain values, sees no data, and never imports the engine."""
