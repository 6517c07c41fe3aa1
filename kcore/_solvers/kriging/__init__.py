"""Gaussian processes: exact, and with each row conditioned on its nearest neighbours."""
