"""What becomes of a plan's values. Each module allocates a kind of result and drives the core to fill it."""
