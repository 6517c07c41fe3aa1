# Prefetching. Memory serves only a few requests at a time, so they are spread over the arithmetic, which hides them.

# The next blocks of wide panels. A register tile fetches a line of each after every few features.
cdef struct Upcoming:
    const char* x
    const char* x_end
    const char* y


cdef inline Upcoming next_blocks(
    const Panels* panels, Py_ssize_t column, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """What to fetch while one panel of Y is swept: the next block of Y, and one panel's next block of X."""
    cdef Py_ssize_t following = (last - panels.first) * PANEL
    cdef const real* y = panels.y + (column + PANEL) * panels.y_width + (first - panels.first) * PANEL
    cdef const real* x = panels.x + column * panels.x_width + (following if last < panels.last else 0)
    if column + PANEL >= panels.n_columns:
        y = panels.y + (following if last < panels.last else (column + PANEL) * panels.y_width)
    return Upcoming(<const char*>x, <const char*>(x + FEATURE_BLOCK * PANEL), <const char*>y)


cdef inline void fetch_destination(
    Destination destination, int n_rows, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Prefetch the cells of the result that one register tile will be written to."""
    cdef const char* cells = destination.cells + row * destination.stride + column * sizeof(real)
    cdef int r
    for r in range(n_rows):
        prefetch_bytes(cells + r * destination.stride, PANEL * sizeof(real))
