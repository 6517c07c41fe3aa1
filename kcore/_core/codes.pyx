"""The operations that graphs are made of; codes.pxd gives their formulas."""
