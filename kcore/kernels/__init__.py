"""The kernels, one family a file. Import them from `kcore`."""
