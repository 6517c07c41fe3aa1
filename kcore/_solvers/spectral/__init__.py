"""Spectral clustering: a graph of affinities, its embedding by the normalised Laplacian, and labels from that."""
