# Inner products and weighted sums of a few long rows, which may lie anywhere in a matrix. For float64 only.

cdef enum:
    ACROSS = 4
    SUMS_AT_ONCE = 8


cdef inline void add_tile(
    const real* packed, Py_ssize_t length, Py_ssize_t top, Py_ssize_t left, int down, real* products, Py_ssize_t width
) noexcept nogil:
    cdef vec totals[4 * ACROSS]
    cdef vec rows[4]
    cdef real sums[4 * ACROSS]
    cdef vec column
    cdef Py_ssize_t k
    cdef int i, j
    for i in range(down * ACROSS):
        totals[i] = splat(0)
    for k from 0 <= k < length by LANES:
        for i in range(down):
            rows[i] = load(packed + (top + i) * PIECE_STRIDE + k)
        for j in range(ACROSS):
            column = load(packed + (left + j) * PIECE_STRIDE + k)
            for i in range(down):
                totals[i * ACROSS + j] += rows[i] * column
    for i from 0 <= i < down * ACROSS by LANES:
        store(sums + i, sum_each(totals + i))
    for i in range(down):
        for j in range(ACROSS):
            products[(top + i) * width + left + j] += sums[i * ACROSS + j]


cdef void inner_products(
    const double** rows, Py_ssize_t count, Py_ssize_t length, double* scratch, double* products
) noexcept nogil:
    cdef Py_ssize_t width = count + SPARE_ROWS, first, size, padded, top, left, i
    cdef int down = 4 if LANES >= 8 else 3  # so that the sums stay in the registers
    if sizeof(real) != sizeof(double):
        return
    memset(products, 0, width * width * sizeof(double))
    for first from 0 <= first < length by PIECE:
        size = min(length - first, <Py_ssize_t>PIECE)
        padded = (size + LANES - 1) // LANES * LANES
        for i in range(count):
            memcpy(scratch + i * PIECE_STRIDE, rows[i] + first, size * sizeof(double))
            memset(scratch + i * PIECE_STRIDE + size, 0, (padded - size) * sizeof(double))
        for top from 0 <= top < count by down:
            for left from 0 <= left < min(top + down, count) by ACROSS:
                add_tile(<real*>scratch, padded, top, left, down, <real*>products, width)


cdef inline void sum_vectors(
    const real* matrix, Py_ssize_t length, const int64_t* rows, const double* weights, Py_ssize_t count, int n_vectors,
    real* out,
) noexcept nogil:
    cdef vec totals[SUMS_AT_ONCE]
    cdef Py_ssize_t k
    cdef int v
    for v in range(n_vectors):
        totals[v] = load(out + v * LANES)
    for k in range(count):
        for v in range(n_vectors):
            totals[v] += splat(weights[k]) * load(matrix + rows[k] * length + v * LANES)
    for v in range(n_vectors):
        store(out + v * LANES, totals[v])


cdef void add_rows(
    const double* matrix, Py_ssize_t length, const int64_t* rows, const double* weights, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t done = 0, column, k
    if sizeof(real) != sizeof(double):
        return
    while done + SUMS_AT_ONCE * LANES <= length:
        sum_vectors(<real*>matrix + done, length, rows, weights, count, SUMS_AT_ONCE, <real*>out + done)
        done += SUMS_AT_ONCE * LANES
    while done + LANES <= length:
        sum_vectors(<real*>matrix + done, length, rows, weights, count, 1, <real*>out + done)
        done += LANES
    for k in range(count):
        for column in range(done, length):
            out[column] += weights[k] * matrix[rows[k] * length + column]
