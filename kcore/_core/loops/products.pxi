# A tile times vectors.

cdef enum:
    PRODUCT_ROWS = 4  # rows that share each load of a vector


cdef inline void multiply_rows(
    const real* values, const Tile* tile, Py_ssize_t n_rows, bint mirrors,
    const real* factor, real* product, const real* mirror_factor, real* mirror_product,
) noexcept nogil:
    cdef vec sums[PRODUCT_ROWS]
    cdef vec weights[PRODUCT_ROWS]
    cdef vec entries, across, down
    cdef real total
    cdef Py_ssize_t row, column, stride = tile.stride, width = tile.n_columns, whole = width - width % LANES
    for row in range(n_rows):
        sums[row], weights[row] = splat(0), splat(mirror_factor[row] if mirrors else 0)
    for column from 0 <= column < whole by LANES:
        across, down = load(factor + column), splat(0)
        for row in range(n_rows):
            entries = load(values + row * stride + column)
            sums[row] += entries * across
            down += entries * weights[row]
        if mirrors:
            store(mirror_product + column, load(mirror_product + column) + down)
    for row in range(n_rows):
        total = sum_lanes(sums[row])
        for column in range(whole, width):  # the padding beyond may hold anything
            total += values[row * stride + column] * factor[column]
            if mirrors:
                mirror_product[column] += values[row * stride + column] * mirror_factor[row]
        product[row] += total


cdef inline void multiply_band(
    const real* values, const Tile* tile, Py_ssize_t first, Py_ssize_t n_rows, const Products* products, bint mirrors
) noexcept nogil:
    """Multiply a few rows by every vector, while those rows are in the L1 cache."""
    cdef Py_ssize_t index, row = tile.row + first
    cdef const real* factor
    cdef real* product
    values += first * tile.stride
    for index in range(products.count):
        factor = <const real*>products.factors + index * products.factor_length
        product = <real*>products.results + index * products.result_length
        if mirrors:
            multiply_rows(
                values, tile, n_rows, True, factor + tile.column, product + row, factor + row, product + tile.column
            )
        else:
            multiply_rows(values, tile, n_rows, False, factor + tile.column, product + row, NULL, NULL)


cdef void multiply_tile(const void* values, const Tile* tile, const Products* products, bint mirrors) noexcept nogil:
    cdef Py_ssize_t row, whole = tile.n_rows - tile.n_rows % PRODUCT_ROWS
    for row from 0 <= row < whole by PRODUCT_ROWS:
        multiply_band(<const real*>values, tile, row, PRODUCT_ROWS, products, mirrors)
    for row in range(whole, tile.n_rows):
        multiply_band(<const real*>values, tile, row, 1, products, mirrors)


# With many vectors it is a matrix product. Their entries are packed in panels, so a register tile runs across them.

cdef inline void multiply_block(
    int n_rows, int n_vectors, const real* values, Py_ssize_t down, Py_ssize_t along, Py_ssize_t length,
    const real* factors, real* sums,
) noexcept nogil:
    cdef vec total[DOT_ROWS * VECTORS]
    cdef vec across[VECTORS]
    cdef Py_ssize_t k
    cdef int r, c
    for r in range(n_rows):
        prefetch_bytes(<char*>(sums + r * PANEL), n_vectors * sizeof(vec))
        for c in range(n_vectors):
            total[r * VECTORS + c] = splat(0)
    for k in range(length):
        for c in range(n_vectors):
            across[c] = held(load(factors + k * PANEL + c * LANES))
        for r in range(n_rows):
            for c in range(n_vectors):
                total[r * VECTORS + c] += splat(values[r * down + k * along]) * across[c]
    for r in range(n_rows):
        for c in range(n_vectors):
            store(sums + r * PANEL + c * LANES, load(sums + r * PANEL + c * LANES) + total[r * VECTORS + c])


cdef inline void multiply_panel(
    int n_vectors, const real* values, Py_ssize_t down, Py_ssize_t along, Py_ssize_t n_rows, Py_ssize_t length,
    const real* factors, real* sums,
) noexcept nogil:
    cdef Py_ssize_t row, whole = n_rows - n_rows % DOT_ROWS
    for row from 0 <= row < whole by DOT_ROWS:
        multiply_block(DOT_ROWS, n_vectors, values + row * down, down, along, length, factors, sums + row * PANEL)
    for row in range(whole, n_rows):
        multiply_block(1, n_vectors, values + row * down, down, along, length, factors, sums + row * PANEL)


cdef void multiply_panels(
    const real* values, Py_ssize_t down, Py_ssize_t along, Py_ssize_t row, Py_ssize_t n_rows, Py_ssize_t column,
    Py_ssize_t n_columns, const Products* products,
) noexcept nogil:
    """The value of row r and column k is at r * down + k * along."""
    cdef Py_ssize_t first
    cdef const real* factors
    cdef real* sums
    for first from 0 <= first < products.count by PANEL:
        factors = <const real*>products.factors + first * products.factor_length + column * PANEL
        sums = <real*>products.results + first * products.result_length + row * PANEL
        if products.count - first <= LANES:
            multiply_panel(1, values, down, along, n_rows, n_columns, factors, sums)
        elif products.count - first <= 2 * LANES:
            multiply_panel(2, values, down, along, n_rows, n_columns, factors, sums)
        else:
            multiply_panel(VECTORS, values, down, along, n_rows, n_columns, factors, sums)


cdef void multiply_tile_by_panels(
    const void* array, const Tile* tile, const Products* products, bint mirrors
) noexcept nogil:
    cdef const real* values = <const real*>array
    multiply_panels(values, tile.stride, 1, tile.row, tile.n_rows, tile.column, tile.n_columns, products)
    if mirrors:
        multiply_panels(values, 1, tile.stride, tile.column, tile.n_columns, tile.row, tile.n_rows, products)
