"""The compiled core: it runs graphs, and knows no kernel class.

native.pyx       one module, which includes these folders:
  engine/        the threads, the interpreter of graphs, and the one loop over tiles
  sinks/         which tiles each kind of result wants, and what it does with one
  search/        sinks that visit only the pairs of a support
  sequences/     dynamic programmes on strings
  svm/           the subproblems of a support vector machine
loops/           one source, compiled for each instruction set and dtype, on the vector types of src_c
table.pxd        what the engine may call in the loops
codes.pxd        the operations that graphs are made of
dispatch.py      chooses the instruction set
fork.py          whether OpenMP's pool of threads can be used
"""

from kcore._core import fork  # noqa: F401
