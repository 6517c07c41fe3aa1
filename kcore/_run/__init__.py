"""Run: a plan binds a graph to two sides, the driver runs it, and a sink makes one kind of result from its values."""
