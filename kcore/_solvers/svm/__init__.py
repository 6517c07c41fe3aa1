"""Support vector machines: one solver of the dual problem, and the three machines that pose it."""
