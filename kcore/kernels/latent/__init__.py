"""Kernels that see the data through a generative model with hidden states."""
