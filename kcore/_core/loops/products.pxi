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
    """A few rows by every vector, while they are in the nearest cache."""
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
