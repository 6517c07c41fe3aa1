"""The compiled core: it runs graphs, and knows no kernel class.

cpu            what this processor runs, and the loops that were chosen for it
memory         from arrays to pointers, and the allocator that recycles results
scheduler      the threads and Ctrl-C; the only module that uses OpenMP
checks         quick passes over an argument
rows           lengths, unit vectors, and small products
polynomials    monomials of points, and their spread
combinations   the product of a sparse matrix and a dense one
engine         the interpreter of graphs, and the one loop over tiles
sinks          dense matrices, pairs, products, contractions, and each row's smallest values
conditionals   the sink that conditions each row on its neighbours
sparse         sinks that keep only the pairs of a support
selection      splitting points at a median
search         a k-d tree, and its searches
densities      sums of a kernel over such a tree, in logarithms
sweeps         products with sums of one-feature terms, along sorted features
boxes          the tree of a multipole method, and its pairs of boxes
multipole      that method's series, translations and direct sums
sequences      dynamic programmes on strings
time_series    the global alignment of time series
subtrees       the Weisfeiler-Lehman relabelling of graphs
svm            the subproblems of a support vector machine
decisions      its decisions and votes, from kernel values
loops/         one source, compiled for each instruction set and dtype, on the vector types of src_c
table.pxd      what those modules may call in the loops, with subsequence.pxd and global_alignment.pxd
dispatch.py    chooses the instruction set
"""

from kcore import _system  # noqa: F401  It must see the process before the scheduler loads OpenMP.
