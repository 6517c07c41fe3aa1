"""Gower's similarity on mixed tables.

kernel     the public class
fitting    learns each column's type, range or levels, and marginal distribution
inference  infers a column's type from its cells
mistakes   warns of categories that look like mistakes
scales     maps a column's cells to positions on a line, where the distance is min(|x - y|, 1)
marginal   gives the expected distances to a missing cell
locating   applies the fitted scales to the columns of one argument
encoding   builds the arrays that correct the distances for missing and OneOf cells
lowering   turns those arrays into leaves of the graph
summary    describes the fit as text
"""
