"""Ridge regression and PCA on the Nyström features of a few landmark rows. The features are summed, never stored."""
