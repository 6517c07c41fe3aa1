cdef inline bint has_room_for_row(Py_ssize_t n_features, Py_ssize_t n_entries) noexcept nogil:
    """Whether one dense row costs little beside so many sparse entries."""
    return n_features <= 100_000 + 8 * n_entries
