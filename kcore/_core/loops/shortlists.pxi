# Keeping each point's nearest others. The order is total, so the lists don't depend on the order of the offers.

cdef inline bint is_before(double key, int64_t index, double other_key, int64_t other_index) noexcept nogil:
    return (key < other_key) | ((key == other_key) & (index < other_index))


cdef inline void offer(const Shortlists* lists, Py_ssize_t point, double key, int64_t index) noexcept nogil:
    """Insert an entry if it beats the list's worst. Places count back from that one, the root if it is a heap."""
    cdef Py_ssize_t length = lists.length, place = 0, child
    cdef double* keys = lists.keys + (point + 1) * length - 1
    cdef int64_t* indices = lists.indices + (point + 1) * length - 1
    if not is_before(key, index, keys[0], indices[0]):
        return
    if length <= MAX_SORTED:
        while place + 1 < length and is_before(key, index, keys[-place - 1], indices[-place - 1]):
            keys[-place], indices[-place] = keys[-place - 1], indices[-place - 1]
            place += 1
    else:
        while 2 * place + 1 < length:
            child = 2 * place + 1
            if child + 1 < length:
                child += is_before(keys[-child], indices[-child], keys[-child - 1], indices[-child - 1])
            if not is_before(key, index, keys[-child], indices[-child]):
                break
            keys[-place], indices[-place], place = keys[-child], indices[-child], child
    keys[-place], indices[-place] = key, index
    lists.worst[point] = keys[0]


cdef inline real bound_of(const Offers* offers, Py_ssize_t point) noexcept nogil:
    """No value above this can enter the point's list."""
    return <real>(offers.lists.worst[point] + offers.slack * fabs(offers.lists.worst[point]))


cdef void offer_pair(const Offers* offers, Py_ssize_t row, Py_ssize_t column, double key) noexcept nogil:
    cdef Py_ssize_t down = offers.top + row, across = offers.left + column
    if offers.skips_own and down == across:
        return
    if offers.limits != NULL and (across >= offers.limits[down] if offers.to_rows else down >= offers.limits[across]):
        return
    if offers.expanded != NULL:  # rounding must not break ties
        key = <double>squared_distance(offers.expanded, row, column)
    if key != key:
        key, offers.saw_nan[0] = INFINITY, True
    elif key > DBL_MAX:  # so that it comes before a NaN
        key = DBL_MAX
    if offers.to_rows and key <= offers.lists.worst[down]:
        offer(&offers.lists, down, key, across)
    if offers.to_columns and key <= offers.lists.worst[across]:
        offer(&offers.lists, across, key, down)


cdef void offer_tile(const void* array, const Tile* tile, const Offers* offers) noexcept nogil:
    """Whole vectors are compared with the lists' worst keys, and few values get past that."""
    cdef const real* values = <const real*>array
    cdef Py_ssize_t top = offers.top + tile.row, left = offers.left + tile.column, row, start, column
    cdef real column_bounds[MAX_TILE]
    cdef real row_bound = -INFINITY
    cdef uint64_t beyond, passed
    cdef int c
    for column in range(tile.stride):
        column_bounds[column] = -INFINITY
    for column in range(tile.n_columns if offers.to_columns else 0):
        column_bounds[column] = bound_of(offers, left + column)
    for row in range(tile.n_rows):
        if offers.to_rows:
            row_bound = bound_of(offers, top + row)
        for start from 0 <= start < tile.n_columns by PANEL:
            beyond = 0
            for c in range(VECTORS):
                beyond |= <uint64_t>lanes_below(
                    vmax(splat(row_bound), load(column_bounds + start + c * LANES)), load(values + start + c * LANES)
                ) << c * LANES
            passed = beyond ^ ((<uint64_t>1 << PANEL) - 1)
            while passed:
                column = start + lowest_bit(passed)
                passed &= passed - 1
                if column >= tile.n_columns or values[column] > max(row_bound, column_bounds[column]):
                    continue
                offer_pair(offers, tile.row + row, tile.column + column, <double>values[column])
                if offers.to_rows:
                    row_bound = bound_of(offers, top + row)
                if offers.to_columns:
                    column_bounds[column] = bound_of(offers, left + column)
        values += tile.stride
