# The sparse sink for a support that is one ball or box.
#
# For each block of nearby rows of X, it collects the points of Y near the block's bounding box, sorts them by column
# once, and computes the block against them as a dense tile. Every row then comes out sorted.

cdef enum:
    BLOCK_LEVELS = 2  # a block is a node this far above the leaves
    BLOCK_ROWS = 2 * TILE_UNIT
    CHUNK = 4 * TILE_UNIT  # candidates measured at a time
    CROWD = 4096  # a wide block that meets more points than this is halved


cdef struct Walk:
    double* box
    uint64_t* keys  # a candidate's column in the high half, and its place in the tree in the low half
    Py_ssize_t n_keys, n_met, max_met
    double nanoseconds  # a model of the time spent


cdef inline double reach(
    const double* low, const double* high, const double* box, const double* inverse_length_scales, Py_ssize_t d,
    bint is_box,
) noexcept nogil:
    """The squared, scaled distance between two boxes. If it is 1 or more, no pair of their points is in the support."""
    cdef double total = 0, start, difference
    cdef Py_ssize_t k
    for k in range(d):
        # The overlap's start less its end, or 0, in a form that compiles without a branch.
        start = max(low[k], box[k])
        difference = (start - min(start, min(high[k], box[d + k]))) * inverse_length_scales[k]
        total = max(total, difference * difference) if is_box else total + difference * difference
    return total


cdef inline Py_ssize_t keep_near(
    Tree tree, Py_ssize_t first, Py_ssize_t end, const double* box, Py_ssize_t d, bint is_box, uint64_t* keys
) noexcept nogil:
    """List the points that are within reach of the box, and return how many."""
    cdef const double* points = <double*>tree.points.data
    cdef const double* inverse_length_scales = <double*>tree.inverse_length_scales.data
    cdef const int32_t* order = <int32_t*>tree.order.data
    cdef Py_ssize_t point, count = 0
    for point in range(first, end):
        keys[count] = <uint64_t>order[point] << 32 | point
        count += reach(points + point * d, points + point * d, box, inverse_length_scales, d, is_box) <= 1
    return count


cdef class TreeSearch(RowSink):
    """Finds the pairs in one ball or box, by a tree on each side.

    `region_test` is a program of one leaf on the trees' points, in the dtype of `program`. A pair is in a ball if its
    value is at most `limit`, and in a box if it is above `limit`. If that leaf is also step `reused_step` of
    `program`, its values are reused.
    """

    cdef Tree x, y
    cdef Program region_test
    cdef double limit
    cdef bint is_box
    cdef int block_level
    cdef Py_ssize_t step
    cdef Walk* walks

    def __init__(
        self, Program program, dtype, double threshold, Tree x, Tree y, Program region_test, double limit,
        bint is_box, Py_ssize_t reused_step,
    ):
        cdef int n_threads = program.threads(200.0 * x.n_points + 20.0 * y.n_points), thread
        cdef Py_ssize_t d = x.n_features
        self.start(program, dtype, threshold, n_threads)
        self.x, self.y, self.region_test, self.limit, self.is_box = x, y, region_test, limit, is_box
        self.reused_step, self.block_level, self.step = reused_step, max(0, x.depth - BLOCK_LEVELS), 1
        program.start_pairs(n_threads)
        region_test.make_workspaces(
            n_threads, BLOCK_ROWS * CHUNK, (BLOCK_ROWS + CHUNK) * d * region_test.loops.real_size
        )
        self.walks = <Walk*>program.allocate(n_threads * sizeof(Walk))
        for thread in range(n_threads):
            self.walks[thread].box = <double*>program.allocate(2 * d * sizeof(double))
            self.walks[thread].keys = <uint64_t*>program.allocate((2 * y.n_points + 1) * sizeof(uint64_t))

    def predict_nanoseconds(self) -> float:
        """The time of one search, estimated from a few blocks. It comes from counting work, so it never varies."""
        cdef int thread
        self.step = ((<Py_ssize_t>1 << self.block_level) // 16) | 1
        for thread in range(self.n_threads):
            self.walks[thread].nanoseconds = 0
        self.count(False)
        total, self.step = self.step * sum([self.walks[thread].nanoseconds for thread in range(self.n_threads)]), 1
        return total

    cdef int search(self) except -1:
        return self.run((<Py_ssize_t>1 << self.block_level) // self.step, self.n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        index = index * self.step + self.step // 2
        self.search_rows(
            thread, first_point(self.x, self.block_level, index), first_point(self.x, self.block_level, index + 1)
        )
        self.flush(thread)

    cdef void search_rows(self, int thread, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Walk walk = self.walks[thread]
        cdef Py_ssize_t widest, d = self.x.n_features
        cdef bint is_wide = self.x.bound(first, end, walk.box, &widest) > 3
        walk.n_keys, walk.n_met, walk.max_met = 0, 0, CROWD if is_wide else self.y.n_points
        self.collect(&walk, 0, 0)
        self.walks[thread].nanoseconds = walk.nanoseconds + walk.n_met * d
        if walk.n_met > walk.max_met:
            self.search_rows(thread, first, (first + end) // 2)
            self.search_rows(thread, (first + end) // 2, end)
            return
        self.walks[thread].nanoseconds += walk.n_keys * (8 + d + (end - first) * (d + 4) // 16)
        if self.mode != BOUND:
            sort_keys(walk.keys, walk.keys + walk.n_keys, walk.n_keys)
        self.measure(thread, first, end - first, walk.keys, walk.n_keys)

    cdef void collect(self, Walk* walk, int level, Py_ssize_t index) noexcept nogil:
        """Add the points of a node of Y that are near the box."""
        cdef Py_ssize_t d = self.y.n_features, first, end
        cdef const double* box = box_of(self.y, level, index)
        cdef const double* inverse_length_scales = <double*>self.y.inverse_length_scales.data
        cdef uint64_t* keys = walk.keys + walk.n_keys
        walk.nanoseconds += 8 + d
        if walk.n_met > walk.max_met or reach(box, box + d, walk.box, inverse_length_scales, d, self.is_box) > 1:
            return
        if level < self.y.depth:
            self.collect(walk, level + 1, 2 * index)
            self.collect(walk, level + 1, 2 * index + 1)
            return
        first, end = first_point(self.y, level, index), first_point(self.y, level, index + 1)
        walk.n_met += end - first
        # Constants let the compiler unroll the loop for 2 and 3 features.
        if d == 2 and not self.is_box:
            walk.n_keys += keep_near(self.y, first, end, walk.box, 2, False, keys)
        elif d == 3 and not self.is_box:
            walk.n_keys += keep_near(self.y, first, end, walk.box, 3, False, keys)
        else:
            walk.n_keys += keep_near(self.y, first, end, walk.box, d, self.is_box, keys)

    cdef void measure(
        self, int thread, Py_ssize_t first, Py_ssize_t n_rows, const uint64_t* keys, Py_ssize_t n_keys
    ) noexcept nogil:
        """Push the pairs of these rows and candidates that are in the support."""
        cdef Reduction reduction = self.region_test.code.reduction
        cdef Py_ssize_t size = self.region_test.loops.real_size, start, count, place, n_marked
        cdef const int32_t* rows = <int32_t*>self.x.order.data + first
        cdef char* values = self.region_test.register_at(thread, 0)
        cdef int64_t places[CHUNK]
        cdef int64_t columns[CHUNK]
        cdef uint64_t masks[CHUNK >> 6]
        cdef Tile tile
        reduction.is_thin = False  # the candidates are scattered, so they are gathered into panels
        reduction.x.panels = self.region_test.register_at(thread, 1)
        reduction.y.panels = <char*>reduction.x.panels + BLOCK_ROWS * reduction.n_features * size
        self.region_test.loops.gather(&reduction, &reduction.x, NULL, first, n_rows)
        if self.mode != MULTIPLY:
            for place in range(n_rows):
                prefetch(self.cursors + rows[place])
        for start from 0 <= start < n_keys by CHUNK:
            if start and self.must_stop(thread):
                return
            count = min(CHUNK, n_keys - start)
            for place in range(count):
                places[place], columns[place] = keys[start + place] & 0xFFFFFFFFU, keys[start + place] >> 32
            self.region_test.loops.gather(&reduction, &reduction.y, places, 0, count)
            tile = Tile(0, n_rows, 0, count, round_up(count, self.region_test.loops.panel_width))
            self.region_test.loops.reduce_tile(&reduction, &tile, NULL, values, nowhere())
            for place in range(n_rows):
                n_marked = self.region_test.loops.mark(
                    values + place * tile.stride * size, count, -1, self.limit, self.is_box, masks
                )
                if self.mode == BOUND:
                    self.cursors[rows[place]] += n_marked
                elif n_marked:
                    if self.mode == FILL:
                        self.fetch_row(rows[place], n_marked)
                    self.push_marked(thread, rows[place], columns, 0, masks, count, values + place * tile.stride * size)

    cdef void fetch_row(self, Py_ssize_t row, Py_ssize_t count) noexcept nogil:
        """Prefetch a row of the result. Nearby points can have their rows anywhere in it, so each is a cache miss."""
        cdef Py_ssize_t value_size = 4 if self.is_single else 8, index_size = 8 if self.has_wide_indices else 4, offset
        for offset in range(0, count * value_size + 63, 64):
            prefetch(self.data + self.cursors[row] * value_size + offset)
        for offset in range(0, count * index_size + 63, 64):
            prefetch(self.indices + self.cursors[row] * index_size + offset)
