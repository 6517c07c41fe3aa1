"""The compiled core: it runs plans, and knows no kernel class.

::

    sink (dense, pairs, ...)   a Job of the scheduler: which tiles, and what becomes of each
      -> program               interprets a plan on one tile, or on one list of pairs
        -> table               the loops of one instruction set and dtype, picked by dispatch
          -> loops/            one source, compiled for each, on the vector types of src_c
"""
