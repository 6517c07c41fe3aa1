"""Learning a kernel from data, by centred alignment with the targets."""
