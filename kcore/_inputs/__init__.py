"""Whatever users pass as X and Y, turned into checked points. Only this layer knows of data frames."""
