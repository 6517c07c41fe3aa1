"""Products with a function of one distance in one to three dimensions, in time that is nearly linear in the points.

It is a multipole method that needs only the function's values (Fong and Darve 2009). Space is split into boxes. Between
two boxes of one size, the kernel depends only on their offset, and where it is smooth a short Chebyshev series stands
for it. The error of each such block is measured, and pairs whose block fails are split, or summed directly.

tree           the boxes, which are split only where a pair needs it
chebyshev      the polynomials on a box
accuracy       the errors that a block may have
blocks         the series for one level's offsets
interactions   which pairs of boxes are dropped, translated, split or summed
product        the product itself
costs          what each of those takes
"""
