# What the global alignment job shares with its loop, which is compiled for each instruction set.

cdef enum:
    MAX_SERIES = 16
    #: The loop takes this many columns at a time, so it may run up to that far past the end of a row.
    COLUMNS_AT_ONCE = 4

cdef struct Series:
    const double* points  # a row of channels for each time
    double* scales  # a power of two for each time
    Py_ssize_t length

# One pair of series per lane. Each pair has a table, with a row for each time of `down` and a column for each time of
# `across`.
cdef struct SeriesPairs:
    Series down[MAX_SERIES]
    Series across[MAX_SERIES]
    Py_ssize_t n_columns, n_channels
    double gamma
    Py_ssize_t band  # a cell with |row - column| >= band is 0
    const double* weights  # the triangular window, by column - row, or NULL
    bint has_slopes
    bint is_self  # each series is paired with itself, and the loop writes its scales
    void* scratch  # `scratch_vectors` of them
    double sums[MAX_SERIES]  # each table's last cell
    double slopes[MAX_SERIES]  # its derivative in log(gamma)

cdef struct AlignmentLoop:
    int lanes
    void (*start)(const SeriesPairs*) noexcept nogil
    void (*add_rows)(SeriesPairs*, Py_ssize_t first, Py_ssize_t end) noexcept nogil

# The vectors that a column keeps. Its channels come last.
cdef enum:
    COLUMN_SUM, COLUMN_SLOPE, COLUMN_SCALE, COLUMN_POINT


cdef inline Py_ssize_t scratch_vectors(Py_ssize_t n_columns, Py_ssize_t n_channels) noexcept nogil:
    """Room for the current row's own point, for a border, and for the columns."""
    return (2 + n_columns + COLUMNS_AT_ONCE) * (COLUMN_POINT + n_channels)
