"""Kernels that see the data through a generative model with hidden states."""

from kcore.kernels.latent.fisher import Fisher
from kcore.kernels.latent.marginalized import Marginalized

__all__ = ["Fisher", "Marginalized"]
