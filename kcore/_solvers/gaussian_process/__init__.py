"""Gaussian processes: a model, and an inference that is exact or uses a low rank plus neighbours."""
