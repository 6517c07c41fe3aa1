# Keeping each point's nearest others. The order is total, so the lists don't depend on the order of the offers.

cdef enum:
    MAX_WAITING = 16  # panels' rows with values to offer, beyond those of one more row of the tile
    MAX_COUNTED = 16  # in a list up to this length, counting finds an entry's place sooner than a search

# The values of a tile's row that may enter a list, as bits from a column on.
cdef struct Waiting:
    uint64_t passed
    int32_t row, column


cdef inline bint is_before(double key, int64_t index, double other_key, int64_t other_index) noexcept nogil:
    return (key < other_key) | ((key == other_key) & (index < other_index))


cdef inline void offer(const Shortlists* lists, Py_ssize_t point, double key, int64_t index) noexcept nogil:
    """Insert an entry if it beats the list's worst. Places count back from that one, the root if it is a heap."""
    cdef Py_ssize_t length = lists.length, place = 0, child
    cdef double* keys = lists.keys + (point + 1) * length - 1
    cdef int64_t* indices = lists.indices + (point + 1) * length - 1
    if not is_before(key, index, keys[0], indices[0]):
        return
    if length <= MAX_COUNTED:
        for child in range(1, length):
            place += is_before(key, index, keys[-child], indices[-child])
        for child in range(length - 1):
            keys[-child], indices[-child] = keys[-child - (child < place)], indices[-child - (child < place)]
    elif length <= MAX_SORTED:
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
    # Which of the two lists takes it can't be predicted, so that is no branch.
    cdef Py_ssize_t to_row = offers.to_rows and key <= offers.lists.worst[down]
    cdef Py_ssize_t to_column = offers.to_columns and key <= offers.lists.worst[across]
    cdef Py_ssize_t point = across + (-to_row & (down - across))
    if to_row | to_column:
        offer(&offers.lists, point, key, down + across - point)
    if to_row & to_column:
        offer(&offers.lists, across, key, down)


cdef inline void fetch_list(const Shortlists* lists, Py_ssize_t point) noexcept nogil:
    cdef Py_ssize_t last = (point + 1) * lists.length - 1, before = min(lists.length - 1, 8)
    prefetch_near(lists.keys + last)
    prefetch_near(lists.indices + last)
    prefetch_near(lists.keys + last - before)
    prefetch_near(lists.indices + last - before)


cdef void offer_waiting(
    const real* values, const Tile* tile, const Offers* offers, const Waiting* waiting, int count, real* column_bounds
) noexcept nogil:
    cdef Py_ssize_t top = offers.top + tile.row, left = offers.left + tile.column, row, column
    cdef uint64_t passed
    cdef real value
    cdef int i
    for i in range(count if offers.to_rows and offers.to_columns else 0):  # another thread had these lists last
        fetch_list(&offers.lists, top + waiting[i].row)
        column = min(waiting[i].column + lowest_bit(waiting[i].passed), tile.n_columns - 1)
        fetch_list(&offers.lists, left + column)
    for i in range(count):
        row, passed = waiting[i].row, waiting[i].passed
        while passed:
            column = waiting[i].column + lowest_bit(passed)
            passed &= passed - 1
            if column >= tile.n_columns:
                break
            value = values[row * tile.stride + column]
            if value > max(column_bounds[column], bound_of(offers, top + row) if offers.to_rows else -INFINITY):
                continue
            offer_pair(offers, tile.row + row, tile.column + column, <double>value)
            if offers.to_columns:
                column_bounds[column] = bound_of(offers, left + column)


cdef inline real bound_from_row(const real* values, Py_ssize_t count, double slack) noexcept nogil:
    """For an empty list of one, which would otherwise take each new least value in turn."""
    cdef Py_ssize_t whole = count - count % LANES, column
    cdef vec smallest = splat(INFINITY)
    cdef real lanes[LANES]
    cdef real least = INFINITY
    for column from 0 <= column < whole by LANES:
        smallest = vmin(smallest, load(values + column))
    store(lanes, smallest)
    for column in range(LANES):
        least = min(least, lanes[column])
    for column in range(whole, count):
        least = min(least, values[column])
    return <real>(least + 3 * slack * fabs(least)) if -INFINITY < least < INFINITY else INFINITY


cdef void offer_tile(const void* array, const Tile* tile, const Offers* offers) noexcept nogil:
    """Whole vectors are compared with the lists' worst keys. The few that get past are noted without a branch."""
    cdef const real* values = <const real*>array
    cdef Py_ssize_t top = offers.top + tile.row, left = offers.left + tile.column, row, start, column
    cdef real column_bounds[MAX_TILE]
    cdef vec row_bound = splat(-INFINITY)
    cdef Waiting waiting[MAX_WAITING + MAX_TILE]
    cdef uint64_t beyond, passed
    cdef int n_waiting = 0, c
    cdef bint takes_least = offers.lists.length == 1 and offers.limits == NULL and not offers.skips_own
    for column in range(tile.stride):
        column_bounds[column] = -INFINITY
    for column in range(tile.n_columns if offers.to_columns else 0):
        column_bounds[column] = bound_of(offers, left + column)
    for row in range(tile.n_rows):
        if offers.to_rows:
            row_bound = splat(bound_of(offers, top + row))
            if takes_least and offers.lists.worst[top + row] == INFINITY:
                row_bound = splat(bound_from_row(values, tile.n_columns, offers.slack))
        for start from 0 <= start < tile.n_columns by PANEL:
            beyond = 0
            for c in range(VECTORS):
                beyond |= <uint64_t>lanes_below(
                    vmax(row_bound, load(column_bounds + start + c * LANES)), load(values + start + c * LANES)
                ) << c * LANES
            passed = beyond ^ ((<uint64_t>1 << PANEL) - 1)
            waiting[n_waiting] = Waiting(passed, <int32_t>row, <int32_t>start)
            n_waiting += passed != 0
        values += tile.stride
        if n_waiting >= MAX_WAITING or row == tile.n_rows - 1:
            offer_waiting(<const real*>array, tile, offers, waiting, n_waiting, column_bounds)
            n_waiting = 0
