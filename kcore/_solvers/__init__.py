"""Linear systems, eigenpairs and low-rank factors of Gram matrices that may be too large to store."""
