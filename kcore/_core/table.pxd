# The contract between the engine, compiled once, and the loops, compiled for each instruction set and
# dtype. The numbers behind a void pointer have the dtype that the table of loops was compiled for.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from codes cimport Fold, Op

cdef enum:
    TILE_UNIT = 48  # every table's panel width divides it, and tiles start at multiples of it
    MAX_TILE = 16 * TILE_UNIT
    FEATURE_SPAN = 768  # every table's feature block divides it
    FEATURE_RUN = 4 * FEATURE_SPAN  # the most terms in one running sum, for very wide float32 and long sparse rows
    FEW_ROWS = 16  # very wide rows are not packed if one side has at most this many rows
    MAX_DEGREE = 128  # of ELEMENTARY, whose partial sums live on the stack
    PACKET = 16  # points that go down a tree together
    MAX_SORTED = 64  # a shortlist up to this length is kept sorted, and a longer one is a heap
    MAX_LANES = 8  # the lanes in the widest vector of float64
    MAX_SHARES = 8  # the most threads that work on one step of an SVM
    PIVOT_ROUNDINGS = 8  # a Cholesky pivot within this many roundings of its diagonal entry counts as 0
    PIECE = 256  # the columns of long rows that `inner_products` copies at a time
    PIECE_STRIDE = PIECE + 8  # which spreads the copies over the cache's sets
    SPARE_ROWS = 3  # its register tiles reach this far past the last row
    MAX_AXES = 3  # of the points of a multipole method
    MAX_ORDER = 32  # its polynomials have degrees below this
    MAX_SUMMED = 128  # points in a leaf of a density's tree
    FEW_FEATURES = 4  # with more, its boxes rule little out
    SERIES_ORDER = 20  # the series of its nodes have total degrees below this
    SLOT_BYTES = 768  # room for a step's values. The last step reads past the end of the features, but never this far.


# The points of one argument of a leaf, with their panels and norms if those were packed in advance.
cdef struct PackedPoints:
    const void* values      # row after row, or the data of a CSR matrix
    const int64_t* indptr   # NULL when dense
    const void* indices
    bint has_wide_indices   # whether the indices have 64 bits rather than 32
    void* panels            # NULL when each tile packs its own
    void* norms             # the squared norms, if distances are computed from dot products


# The rows that a leaf's sparse side looks its features up in: those of a dense side, or one sparse row made dense.
cdef struct DenseRows:
    const void* values  # NULL if there are none
    bint are_x
    bint are_single     # whether they are float32, although the loops are wider


# The constants of the operation UFUNC: NumPy's own inner loop for float64, which needs no GIL.
ctypedef void (*InnerLoop)(char** arrays, const Py_ssize_t* count, const Py_ssize_t* strides, void* data) noexcept nogil

cdef struct UfuncLoop:
    InnerLoop function
    void* data
    Py_ssize_t n_inputs

cdef struct Operation:
    Op op
    double a
    double b
    const double* constants
    Py_ssize_t n_constants


# One step of an interpreted term, which changes the values in the processor's registers. `code` gives the operation and
# the Source of each operand. `s` and `t` locate the operands there: the first feature of a channel or of a row of
# weights, or the number of a slot. For an input, `s` is its program register, relative to the leaf's.
cdef struct Step:
    Py_ssize_t code, s, t
    Operation operation


# An interpreted term. Its points hold one channel after another, and so do its weights, each of n_features numbers.
cdef struct Bytecode:
    const Step* steps
    Py_ssize_t n_steps, n_slots, n_features
    Fold fold
    Py_ssize_t register_bytes
    Py_ssize_t scratch_bytes  # for its slots and one vector per feature; 0 if the term is not interpreted


cdef struct Reduction:
    int term                # its row in the table of terms
    bint has_own_loop
    bint is_thin            # tiles read the rows unpacked, with vectors along the features
    bint has_thin_pairs     # the same, for lists of pairs
    bint scatters           # a pair of sparse rows is spread over a dense one in the scratch, rather than merged
    bint sums_in_runs       # the sum over each FEATURE_RUN is added to a total in float64
    Py_ssize_t n_features
    const void* weights
    double parameter
    const void* center      # if not NULL, squared distances come from dot products about this point
    double min_safe_fraction  # below this fraction of |x|^2 + |y|^2, such a distance is recomputed from differences
    PackedPoints x
    PackedPoints y
    DenseRows dense
    Bytecode bytecode


cdef inline bint has_sparse_rows(const Reduction* reduction) noexcept nogil:
    return reduction.x.indptr != NULL or reduction.y.indptr != NULL


cdef inline Py_ssize_t features_at_once(const Reduction* reduction) noexcept nogil:
    """How many features a tile packs for itself at a time. Very wide rows would not stay in the cache."""
    cdef bint needs_all = reduction.center != NULL or reduction.has_own_loop
    return reduction.n_features if needs_all else min(reduction.n_features, <Py_ssize_t>FEATURE_SPAN)


# An operation's inputs, without padding between their rows, and its result. n_columns is a number of whole panels.
cdef struct Operands:
    const void* s
    const void* t
    Py_ssize_t n_rows, n_columns
    void* out
    Py_ssize_t out_stride


# A rectangle of the result. Its values lie row after row, `stride` apart.
cdef struct Tile:
    Py_ssize_t row, n_rows
    Py_ssize_t column, n_columns
    Py_ssize_t stride


# The memory that a tile will be written to: its first cell, or NULL for none, and the bytes between its rows.
# A leaf prefetches it while computing, so that the writes don't wait.
cdef struct Destination:
    const char* cells
    Py_ssize_t stride


# An array of float32 or float64 with strides in elements.
cdef struct Matrix:
    void* values
    Py_ssize_t row_stride, column_stride
    bint is_single


# The vectors to multiply by, and the sums that their products are added to. Both are stored one vector after another,
# or in panels if there are many.
cdef struct Products:
    const void* factors
    void* results
    Py_ssize_t count, factor_length, result_length


# One list per point, of the `length` other points with the smallest keys so far. Of equal keys, the lower index wins.
# The worst entry of a list is its last. An empty place has an infinite key and the largest index.
cdef struct Shortlists:
    double* keys
    int64_t* indices
    double* worst  # a contiguous copy of each list's last key
    Py_ssize_t length


# Which shortlists a tile's values are offered to.
cdef struct Offers:
    Shortlists lists
    bint to_rows, to_columns
    Py_ssize_t top, left  # where the program's first row and column lie in the whole matrix
    bint skips_own
    const int64_t* limits  # if not NULL, each point takes only the others whose index is below its limit
    const Reduction* expanded  # if not NULL, the values approximate this leaf, with a relative error below `slack`
    double slack
    bint* saw_nan


# A complete k-d tree. Node 1 is the root, and node i has the children 2 i and 2 i + 1.
cdef struct Nodes:
    const double* points
    const int32_t* order
    const double* boxes    # each node's lower corner, followed by its upper one
    const int32_t* lowest  # the lowest row index in each node
    Py_ssize_t n_points
    int depth


# A search of a tree for the points nearest to those of one packet.
cdef struct Descent:
    const Reduction* distance
    Nodes tree
    double* packet  # feature after feature
    int64_t own[PACKET]  # the row that each point must skip, or -1
    int64_t limits[PACKET]  # each point takes only the rows below its limit
    Shortlists lists
    Py_ssize_t work_left  # how many more point-to-point distances it may compute


# A density's kernel, as a function of the distance. Those from TOPHAT on are 0 at the bandwidth and beyond.
cdef enum Shape:
    NORMAL, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE

# GREAT_CIRCLE is the angle between unit vectors.
cdef enum Norm:
    EUCLIDEAN, GREAT_CIRCLE, MANHATTAN, CHEBYSHEV


# The weighted sums of a kernel over a tree's points, for the queries of one packet. The weights add up to 1. Unless the
# kernel is compact, the weights, the kernel's values and the cutoffs are logarithms.
cdef struct Summation:
    Nodes tree
    Py_ssize_t n_features
    int leaf_level
    const double* weights
    const double* node_weights
    Shape shape
    Norm norm
    double bandwidth
    double edge  # the least distance, or squared distance, that is outside a compact kernel's support
    double rtol, log_rtol, log_atol
    # For the Gaussian in 1-D or 2-D, a series for each node below `n_expanded`. One that ends with 0 is absent.
    const double* series
    Py_ssize_t n_expanded, n_terms
    double reach  # a series serves where its variable, a query's offset times a point's, can't exceed this
    double* packet  # feature after feature
    double peaks[PACKET]  # each sum is its total times exp(peak)
    double totals[PACKET]
    double cutoffs[PACKET]  # values of the kernel up to these are left out


# One pass over an SVM's variables. With a `lowered` row it takes a step and looks for the next i; else it looks for j.
cdef struct Sweep:
    const double* raised
    const double* lowered
    double step, max_gradient, own_diagonal, violation


cdef struct Choice:
    Py_ssize_t index
    double score, violation
    double residual, entry  # at the chosen j, of the residuals and of i's row


# A share of each sweep. The counters hold the number of the latest sweep that was claimed, and that was finished.
# Whatever passes between two processors takes as long as hundreds of variables, so each part has its own cache lines.
cdef struct Share:
    Py_ssize_t claimed
    char padding[120]
    Py_ssize_t finished
    Choice choice
    char more_padding[80]


# The leading thread takes the steps. It also does any share that no helper has claimed, so it needs none of them.
cdef struct Team:
    Py_ssize_t n_sweeps
    Sweep sweep
    char padding[72]
    Share shares[MAX_SHARES]


# A support vector machine's dual problem; _solvers/svm/dual.py defines the terms. The matrix's rows and the vectors are
# padded to a multiple of MAX_LANES, with variables that can neither rise nor fall.
cdef struct Dual:
    double** rows  # of the matrix. One that is NULL is copied out of a larger matrix, to `room`, once a step needs it.
    double* room
    const double* whole
    Py_ssize_t whole_stride
    Py_ssize_t* places  # of the variables, in that matrix
    Py_ssize_t size, stride
    double* diagonal
    double* lower
    double* upper
    double* coefficients
    double* residuals
    # Added to a residual, each gives the negated objective's one-sided gradient: -y G in Fan, Chen and Lin (2005).
    double* to_rise  # -inf at the upper bound, which is outside their I_up
    double* to_fall  # inf at the lower bound, which is outside their I_low
    Team* team
    Py_ssize_t n_shares  # the team is used if this is above 1
    bint lacks_help  # whether the leader had to do a helper's share of the latest sweep
    # In a team, each share has its residuals in a row of its own, where no other processor's prefetching takes them.
    double* shared_residuals
    Py_ssize_t shared_stride
    double epsilon, tolerance
    double max_gradient, violation  # their m and m - M, of the maximal violating pair as last seen


cdef inline double* matrix_row(Dual* dual, Py_ssize_t i) noexcept nogil:
    cdef const double* source
    cdef Py_ssize_t k
    if dual.rows[i] == NULL:
        source = dual.whole + dual.places[i] * dual.whole_stride
        for k in range(dual.size):
            dual.room[k] = source[dual.places[k]]
        for k in range(dual.size, dual.stride):
            dual.room[k] = 0
        dual.rows[i], dual.room = dual.room, dual.room + dual.stride
    return dual.rows[i]


cdef inline void set_coefficient(Dual* dual, Py_ssize_t i, double value) noexcept nogil:
    dual.coefficients[i] = value
    dual.to_rise[i] = -INFINITY if value >= dual.upper[i] else dual.epsilon if value < 0 else -dual.epsilon
    dual.to_fall[i] = INFINITY if value <= dual.lower[i] else -dual.epsilon if value > 0 else dual.epsilon


# A batch of covariance matrices, each of `size` neighbours followed by one row. Each lane holds one row's system, so
# each entry below is a whole vector. Of the `n_outputs` matrices, the first is the kernel's and the others are its
# derivatives.
cdef struct Systems:
    Py_ssize_t size, n_outputs, n_terms
    bint is_bordered  # whether the weights must reproduce the terms, even if the matrices are not positive definite
    bint is_checked  # whether `inverses` ends with an estimate of the matrix's condition number
    Py_ssize_t triangle_stride, stride  # in numbers, from one output to the next: in `triangles`, and in the rest
    double* triangles    # below the diagonal, row after row. The first becomes a Cholesky factor.
    double* diagonals
    double* terms        # the columns of a trend, and room for as many again and 2. There can then be no derivatives.
    double* inverses     # of the factor's diagonal; 0 for a neighbour that adds nothing to those before it
    double* weights      # of the neighbours in the row's conditional mean, followed by its conditional variance
    double* information  # per pair of derivatives: the weights' part of the Fisher information, times the variance


# A squared distance, in which each difference is multiplied or divided by its axis's scale.
cdef struct Metric:
    int n_axes
    bint divides
    double scales[MAX_AXES]


# Products of Chebyshev polynomials on a box, and the points in it. Their axes lie `stride` apart.
cdef struct Series:
    int n_axes, order
    Py_ssize_t n_terms
    const int32_t* degrees  # of each term in each axis; there are entries up to a multiple of MAX_LANES terms
    const double* center
    const double* inverse_radii
    const double* points
    Py_ssize_t stride


# A matrix that rows are multiplied by. Its own rows are padded with zeros to a `stride` that MAX_LANES divides.
cdef struct Transform:
    const double* entries
    Py_ssize_t depth, width, stride


cdef struct Loops:
    Py_ssize_t real_size, lanes, panel_width
    # The largest and the smallest non-zero magnitude; the largest is not finite if some value isn't.
    void (*survey)(const void* values, Py_ssize_t count, double* largest, double* smallest) noexcept nogil
    double (*sum_squares)(const void* values, Py_ssize_t count) noexcept nogil
    # Fills side.panels and side.norms, whichever it has, for some of its points.
    void (*prepare)(const Reduction*, const PackedPoints*, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    Py_ssize_t (*sparse_scratch_bytes)(const Reduction*, Py_ssize_t n_entries) noexcept nogil
    void (*reduce_tile)(const Reduction*, const Tile*, void* scratch, void* out, Destination) noexcept nogil
    void (*reduce_pairs)(
        const Reduction*, const int64_t* rows, const int64_t* columns, Py_ssize_t count, void* scratch, void* out
    ) noexcept nogil
    # For each feature, adds to `totals` that feature's term times the pair's factor, summed over the tile. It needs at
    # least 8 features.
    void (*split_tile)(const Reduction*, const Tile*, const void* factors, double scale, double* totals) noexcept nogil
    # For an interpreted term that isn't reduced, whose register is `own`. The first adds to sums[row, feature] the
    # term's values times each pair's factor. The second writes out[pair, feature].
    void (*add_by_row)(
        const Reduction*, const Tile*, void* scratch, void* own, void* factors, double* sums
    ) noexcept nogil
    void (*list_features)(
        const Reduction*, const int64_t* rows, const int64_t* columns, Py_ssize_t count, void* scratch, void* own,
        double* out,
    ) noexcept nogil
    # Returns whether every value written is finite.
    bint (*map)(const Operation*, const Operands*) noexcept nogil
    void (*read_tile)(const Matrix*, const Tile*, void* out) noexcept nogil
    # Returns whether every value written is finite.
    bint (*write_tile)(const void* values, const Tile*, const Matrix*) noexcept nogil
    # Adds the tile's contribution to each product. With `mirrors`, it also adds that of the tile's transpose.
    void (*multiply_tile)(const void* values, const Tile*, const Products*, bint mirrors) noexcept nogil
    # The same for many vectors. The vectors and the sums are packed in panels, as points are.
    void (*multiply_tile_by_panels)(const void* values, const Tile*, const Products*, bint mirrors) noexcept nogil
    # Copies a tile of a matrix of this type, whose rows are contiguous, across the diagonal.
    void (*mirror_tile)(const Matrix*, const Tile*, bint bypasses_cache) noexcept nogil
    # Copies the lower triangle of a square tile over its upper one.
    void (*symmetrize)(void* values, const Tile*) noexcept nogil
    # Sets a bit for each value in [low, high], or with `outside` for each other value. Returns how many it set.
    Py_ssize_t (*mark)(
        const void* values, Py_ssize_t count, double low, double high, bint outside, uint64_t* masks
    ) noexcept nogil
    # Packs the chosen points, or else those from `first` on, into side.panels.
    void (*gather)(
        const Reduction*, const PackedPoints*, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil
    void (*offer_tile)(const void* values, const Tile*, const Offers*) noexcept nogil
    # For the loops of float64 only. The bits of `lanes` say which points of the packet search.
    void (*descend)(Descent*, Py_ssize_t node, unsigned lanes) noexcept nogil
    # For float64 only. It fills in the peaks and totals of the packet's first queries.
    void (*sum_kernels)(Summation*, int n_queries) noexcept nogil
    # For float64 only. Returns the number of steps taken, which is less than `max_steps` if it has finished.
    Py_ssize_t (*optimize_pairs)(Dual*, Py_ssize_t max_steps) noexcept nogil
    # Does one share of the team's sweeps, for a short while.
    void (*help_with_sweeps)(const Dual*, Py_ssize_t share) noexcept nogil
    # For float64 only. Factorises the systems, and fills in their inverses, weights and information.
    void (*condition)(const Systems*) noexcept nogil
    # For float64 only. Fills the lower triangle of `products`, which has count + SPARE_ROWS rows and columns. The
    # scratch has as many rows of PIECE_STRIDE numbers.
    void (*inner_products)(
        const double** rows, Py_ssize_t count, Py_ssize_t length, double* scratch, double* products
    ) noexcept nogil
    # For float64 only. Adds to `out` the weighted sum of some rows of a matrix.
    void (*add_rows)(
        const double* matrix, Py_ssize_t length, const int64_t* rows, const double* weights, Py_ssize_t count,
        double* out,
    ) noexcept nogil
    # The rest are for float64 only. The tile's rows and columns are both among the points, and its stride is filled.
    void (*squared_distances)(
        const Metric*, const double* points, Py_ssize_t stride, const Tile*, double* out
    ) noexcept nogil
    # Adds each term's weighted sum over the points to its moment.
    void (*add_moments)(const Series*, const double* weights, Py_ssize_t count, double* moments) noexcept nogil
    # Adds the series' value at each point to its sum.
    void (*add_values)(const Series*, const double* coefficients, Py_ssize_t count, double* sums) noexcept nogil
    # Each input row times the matrix is written to its output row, or added to it.
    void (*transform_rows)(
        const Transform*, double** inputs, double** outputs, Py_ssize_t count, bint adds
    ) noexcept nogil
