# Cuturi's sum over all alignments, on one pair of series per lane:
#
#   M(i, j) = local(i, j) (M(i - 1, j) + M(i, j - 1) + M(i - 1, j - 1))
#
# M leaves float64's range after 400 points, and one row of it can span more than that range. So each time i of a series
# has a power of two, whose running product follows 1 / sqrt(M(i, i)) of the series against itself, and a cell is stored
# times the products of its row and its column. It is then within a constant of the normalised kernel between two
# prefixes. By Cauchy-Schwarz that is at most 1, and bounds what the cell adds to the result, so underflow is harmless.
from kcore._core.global_alignment cimport (
    COLUMN_POINT, COLUMN_SCALE, COLUMN_SLOPE, COLUMN_SUM, COLUMNS_AT_ONCE, AlignmentLoop, Series, SeriesPairs,
    scratch_vectors,
)


cdef inline real* column_of(const SeriesPairs* batch, Py_ssize_t column) noexcept nogil:
    return <real*>batch.scratch + (2 + column) * (COLUMN_POINT + batch.n_channels) * LANES


cdef inline void put_time(
    const Series* series, Py_ssize_t time, Py_ssize_t n_channels, real* lane
) noexcept nogil:
    cdef Py_ssize_t channel
    lane[COLUMN_SCALE * LANES] = series.scales[time]
    for channel in range(n_channels):
        lane[(COLUMN_POINT + channel) * LANES] = series.points[time * n_channels + channel]


cdef void start_alignments(const SeriesPairs* batch) noexcept nogil:
    """Columns past the end of a series have a scale of 0, so their cells stay 0."""
    cdef Py_ssize_t lane, column
    memset(batch.scratch, 0, scratch_vectors(batch.n_columns, batch.n_channels) * sizeof(vec))
    store(column_of(batch, -1) + COLUMN_SUM * LANES, splat(1))
    for lane in range(LANES):
        for column in range(batch.across[lane].length):
            put_time(batch.across + lane, column, batch.n_channels, column_of(batch, column) + lane)


cdef inline void square_distances(Py_ssize_t n_channels, const real* own, const real* columns, vec* out) noexcept nogil:
    """From the row's own point to those of the next few columns."""
    cdef Py_ssize_t step = (COLUMN_POINT + n_channels) * LANES, channel
    cdef vec difference
    cdef int c
    for c in range(COLUMNS_AT_ONCE):
        difference = load(own + COLUMN_POINT * LANES) - load(columns + c * step + COLUMN_POINT * LANES)
        out[c] = difference * difference
    for channel in range(COLUMN_POINT + 1, COLUMN_POINT + n_channels):
        for c in range(COLUMNS_AT_ONCE):
            difference = load(own + channel * LANES) - load(columns + c * step + channel * LANES)
            out[c] += difference * difference


cdef inline void align_row(
    Py_ssize_t n_channels, bint has_band, bint has_slopes, const SeriesPairs* batch, Py_ssize_t row, Decay decay
) noexcept nogil:
    cdef Py_ssize_t step = (COLUMN_POINT + n_channels) * LANES, first = max(0, row - batch.band + 1), column
    cdef Py_ssize_t end = min(batch.n_columns, row + (1 if batch.is_self else batch.band))
    cdef const real* own = <real*>batch.scratch
    cdef const double* weights = batch.weights
    cdef real* cell = column_of(batch, first - 1)
    cdef vec squares[COLUMNS_AT_ONCE]
    cdef vec numerators[COLUMNS_AT_ONCE]
    cdef vec denominators[COLUMNS_AT_ONCE]
    cdef vec zero = splat(0), row_scale = load(own + COLUMN_SCALE * LANES), rate = splat(-batch.gamma)
    cdef vec left = zero, corner = row_scale * load(cell + COLUMN_SUM * LANES), local, scaled, above
    cdef vec left_slope = zero, corner_slope = row_scale * load(cell + COLUMN_SLOPE * LANES), log_slope
    cdef int c
    store(cell + COLUMN_SUM * LANES, zero)
    store(cell + COLUMN_SLOPE * LANES, zero)
    for column from first <= column < end by COLUMNS_AT_ONCE:
        square_distances(n_channels, own, cell + step, squares)
        for c in range(COLUMNS_AT_ONCE):
            numerators[c] = squares[c]
        vdecay_fraction(numerators, denominators, COLUMNS_AT_ONCE, decay)
        for c in range(COLUMNS_AT_ONCE):
            cell += step
            local = numerators[c] * splat(weights[column + c - row]) if has_band else numerators[c]
            local = local / (held(denominators[c] + denominators[c]) - held(local))
            scaled, above = local * load(cell + COLUMN_SCALE * LANES), row_scale * load(cell + COLUMN_SUM * LANES)
            # In this form, only two steps wait for the cell on the left.
            left, corner = scaled * (left + corner) + held(local * above), held(above)
            store(cell + COLUMN_SUM * LANES, left)
            if has_slopes:
                above = row_scale * load(cell + COLUMN_SLOPE * LANES)
                log_slope = vmax(splat(-FLT_MAX), rate * squares[c]) * (splat(1) + local)
                left_slope = scaled * (left_slope + corner_slope) + held(local * above + log_slope * left)
                corner_slope = above
                store(cell + COLUMN_SLOPE * LANES, left_slope)


cdef inline void finish_diagonal(const SeriesPairs* batch, Py_ssize_t row) noexcept nogil:
    """A series against itself needs only half the table. The cell above the diagonal equals the one on its left."""
    cdef real* cell = column_of(batch, row)
    cdef real* left = column_of(batch, row - 1)
    cdef real* next_scale = column_of(batch, row + 1) + COLUMN_SCALE * LANES
    cdef vec scale = load(cell + COLUMN_SCALE * LANES)
    cdef int lane
    store(cell + COLUMN_SUM * LANES, load(cell + COLUMN_SUM * LANES) + scale * load(left + COLUMN_SUM * LANES))
    store(cell + COLUMN_SLOPE * LANES, load(cell + COLUMN_SLOPE * LANES) + scale * load(left + COLUMN_SLOPE * LANES))
    for lane in range(LANES):
        if row + 1 < batch.down[lane].length:  # a step multiplies the diagonal by 1 to 5.83, so it stays below 94
            next_scale[lane] = 1 if cell[COLUMN_SUM * LANES + lane] < 16 else 0.25
            batch.down[lane].scales[row + 1] = next_scale[lane]


cdef inline void align_rows(
    Py_ssize_t n_channels, bint has_band, bint has_slopes, SeriesPairs* batch, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Decay decay = decay_at(-batch.gamma)
    cdef real* own = <real*>batch.scratch
    cdef const real* last
    cdef Py_ssize_t row, lane
    for row in range(first, end):
        for lane in range(LANES):
            if row < batch.down[lane].length:
                put_time(batch.down + lane, row, n_channels, own + lane)
            else:
                own[COLUMN_SCALE * LANES + lane] = 0
        align_row(n_channels, has_band, has_slopes, batch, row, decay)
        if batch.is_self:
            finish_diagonal(batch, row)
        for lane in range(LANES):
            if row + 1 == batch.down[lane].length:
                last = column_of(batch, batch.across[lane].length - 1) + lane
                batch.sums[lane], batch.slopes[lane] = last[COLUMN_SUM * LANES], last[COLUMN_SLOPE * LANES]


cdef void add_alignment_rows(SeriesPairs* batch, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    if sizeof(real) != sizeof(double):  # only float64 is called, so the other types needn't be compiled
        return
    if batch.has_slopes:
        align_rows(batch.n_channels, batch.weights != NULL, True, batch, first, end)
    elif batch.n_channels == 1 and batch.weights == NULL:
        align_rows(1, False, False, batch, first, end)
    else:
        align_rows(batch.n_channels, batch.weights != NULL, False, batch, first, end)


cdef AlignmentLoop alignment_loop = AlignmentLoop(LANES, start_alignments, add_alignment_rows)

alignment_table = PyCapsule_New(&alignment_loop, NULL, NULL)
