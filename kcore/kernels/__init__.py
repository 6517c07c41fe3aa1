"""The kernels, with one family per file. Import them from `kcore`."""
