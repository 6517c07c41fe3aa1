# Finding the values that a sparse result keeps.

cdef Py_ssize_t mark(
    const void* array, Py_ssize_t count, double low, double high, bint outside, uint64_t* masks
) noexcept nogil:
    cdef const real* values = <const real*>array
    cdef vec lows = splat(low), highs = splat(high), v
    cdef Py_ssize_t word, start, n_marked = 0
    cdef uint64_t mask
    for word from 0 <= word < count by 64:
        mask = 0
        for start from 0 <= start < min(64, count - word) by LANES:
            v = load(values + word + start)
            mask |= <uint64_t>(lanes_at_most(lows, v) & lanes_at_most(v, highs)) << start
        if outside:
            mask = ~mask
        if count - word < 64:
            mask &= (<uint64_t>1 << (count - word)) - 1
        masks[word // 64] = mask
        n_marked += count_bits(mask)
    return n_marked


cdef void gather(
    const Reduction* reduction, const PackedPoints* side, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    pack(reduction, side, chosen, first, count, <real*>side.panels)
