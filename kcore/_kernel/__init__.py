"""What kernels share: the base class, parameters, traits, and the way from a kernel to a plan."""
