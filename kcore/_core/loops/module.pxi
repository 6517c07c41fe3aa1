# The loops of one instruction set and dtype. setup.py translates this file once, and compiles it for each.
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON, DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from codes cimport Fold, Op
from kcore._core.counters cimport counter_claim, counter_read, counter_write
from kcore._core.table cimport (
    FEATURE_RUN, FEW_FEATURES, FEW_ROWS, MAX_AXES, MAX_DEGREE, MAX_LANES, MAX_ORDER, MAX_SORTED, MAX_SUMMED, MAX_TILE,
    PACKET, PIECE, PIECE_STRIDE, PIVOT_ROUNDINGS, SERIES_ORDER, SLOT_BYTES, SPARE_ROWS, Bytecode, Choice, Descent,
    Destination, Dual, Loops, Matrix, Metric, Norm, Offers, Operands, Operation, PackedPoints, Products, Reduction,
    Series, Shape, Share, Shortlists, Step, Summation, Sweep, Systems, Tile, Transform, UfuncLoop, features_at_once,
    has_sparse_rows, matrix_row, set_coefficient,
)

include "primitives.pxi"
include "packing.pxi"
include "lookahead.pxi"
include "terms.pxi"
include "own_loops.pxi"
include "dispatch.pxi"
include "sparse_input.pxi"
include "mixed_input.pxi"
include "expansion.pxi"
include "register_tile.pxi"
include "thin.pxi"
include "reductions.pxi"
include "splitting.pxi"
include "operations.pxi"
include "interpreter.pxi"
include "steps.pxi"
include "by_feature.pxi"
include "products.pxi"
include "transfer.pxi"
include "selection.pxi"
include "shortlists.pxi"
include "descent.pxi"
include "densities.pxi"
include "smo.pxi"
include "conditioning.pxi"
include "bordering.pxi"
include "long_rows.pxi"
include "multipole.pxi"

cdef Loops loops = Loops(
    real_size=sizeof(real),
    lanes=LANES,
    panel_width=PANEL,
    survey=survey,
    sum_squares=sum_squares,
    prepare=prepare,
    sparse_scratch_bytes=sparse_scratch_bytes,
    reduce_tile=reduce_tile,
    reduce_pairs=reduce_pairs,
    split_tile=split_tile,
    add_by_row=add_by_row,
    list_features=list_features,
    map=map_operation,
    read_tile=read_tile,
    write_tile=write_tile,
    multiply_tile=multiply_tile,
    multiply_tile_by_panels=multiply_tile_by_panels,
    mirror_tile=mirror_tile,
    symmetrize=symmetrize,
    mark=mark,
    gather=gather,
    offer_tile=offer_tile,
    descend=descend,
    sum_kernels=sum_kernels,
    optimize_pairs=optimize_pairs,
    help_with_sweeps=help_with_sweeps,
    condition=condition,
    inner_products=inner_products,
    add_rows=add_rows,
    squared_distances=squared_distances,
    add_moments=add_moments,
    add_values=add_values,
    transform_rows=transform_rows,
)

table = PyCapsule_New(&loops, NULL, NULL)
feature_block = FEATURE_BLOCK

include "subsequence.pxi"
include "global_alignment.pxi"
