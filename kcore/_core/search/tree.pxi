# A k-d tree split at medians, which unlike a grid stays balanced on clusters, outliers and duplicates.

cdef enum:
    LEAF_POINTS = PACKET


cdef class Tree(Job):
    """`points` is a float64 copy in the tree's order, and `order` their rows."""

    cdef readonly cnp.ndarray points, order
    cdef cnp.ndarray boxes, inverse_length_scales, lowest
    cdef Py_ssize_t n_points, n_features
    cdef int depth, task_level, task_depth
    cdef bint splits_by_variance

    def __init__(self, values, inverse_length_scales, allowed_threads, bint splits_by_variance=False):
        self.splits_by_variance = splits_by_variance
        self.points = np.array(values, np.float64, order="C")
        self.inverse_length_scales = np.array(inverse_length_scales, np.float64)
        self.n_points, self.n_features = values.shape
        self.order = np.arange(self.n_points, dtype=np.int32)
        while self.n_points > <Py_ssize_t>LEAF_POINTS << self.depth:
            self.depth += 1
        self.boxes = np.empty((2 << self.depth, 2, self.n_features))
        cdef int n_threads = threads_for(self.n_points * self.depth * (10.0 + self.n_features), allowed_threads)
        # Level by level until there are subtrees enough to keep the threads busy.
        while self.task_level < self.depth and 1 << self.task_level < 8 * n_threads:
            self.run(1 << self.task_level, n_threads)
            self.task_level += 1
        self.task_depth = self.depth - self.task_level
        self.run(1 << self.task_level, n_threads)
        self.find_lowest()

    cdef int find_lowest(self) except -1:
        self.lowest = np.full(2 << self.depth, self.n_points, np.int32)
        cdef int32_t* lowest = <int32_t*>self.lowest.data
        cdef Py_ssize_t first_leaf = <Py_ssize_t>1 << self.depth, leaf, point, node
        with nogil:
            for leaf in range(first_leaf):
                for point in range(first_point(self, self.depth, leaf), first_point(self, self.depth, leaf + 1)):
                    lowest[first_leaf + leaf] = min(lowest[first_leaf + leaf], (<int32_t*>self.order.data)[point])
            for node in range(first_leaf - 1, 0, -1):
                lowest[node] = min(lowest[2 * node], lowest[2 * node + 1])
        return 0

    cdef Nodes nodes(self) noexcept:
        return Nodes(
            <double*>self.points.data, <int32_t*>self.order.data, <double*>self.boxes.data, <int32_t*>self.lowest.data,
            self.n_points, self.depth,
        )

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        self.build(self.task_level, index, self.task_depth, thread)

    cdef void build(self, int level, Py_ssize_t index, int levels_left, int thread) noexcept nogil:
        cdef Py_ssize_t first = first_point(self, level, index), end = first_point(self, level, index + 1), widest
        if end - first > 4096 and self.must_stop(thread):
            return
        self.bound(first, end, box_of(self, level, index), &widest)
        if level < self.depth:
            if self.splits_by_variance:
                self.find_most_varied(first, end, &widest)
            self.split(first, first_point(self, level + 1, 2 * index + 1), end, widest)
        if levels_left > 0:
            self.build(level + 1, 2 * index, levels_left - 1, thread)
            self.build(level + 1, 2 * index + 1, levels_left - 1, thread)

    cdef double bound(self, Py_ssize_t first, Py_ssize_t end, double* box, Py_ssize_t* widest) noexcept nogil:
        """Set `box` around some points. Returns its largest scaled extent, and sets `widest` to that feature."""
        cdef Py_ssize_t d = self.n_features, start, point, k
        cdef const double* points = <double*>self.points.data
        cdef const double* inverse_length_scales = <double*>self.inverse_length_scales.data
        cdef double low, high, extent = 0
        for k in range(d):
            box[k] = box[d + k] = points[first * d + k]
        # Short runs stay in cache from feature to feature.
        for start in range(first, end, 32):
            for k in range(d):
                low, high = box[k], box[d + k]
                for point in range(start, min(start + 32, end)):
                    low, high = min(low, points[point * d + k]), max(high, points[point * d + k])
                box[k], box[d + k] = low, high
        widest[0] = 0
        for k in range(d):
            if (box[d + k] - box[k]) * inverse_length_scales[k] > extent:
                widest[0], extent = k, (box[d + k] - box[k]) * inverse_length_scales[k]
        return extent

    cdef void find_most_varied(self, Py_ssize_t first, Py_ssize_t end, Py_ssize_t* feature) noexcept nogil:
        """Set `feature` to the one with the largest variance in a sample, unless the sample doesn't vary.

        With many features, splitting there keeps more near points together than splitting the widest does.
        """
        cdef Py_ssize_t d = self.n_features, count = min(end - first, 64), step = (end - first) // count * d, i, k
        cdef const double* points = <double*>self.points.data + first * d
        cdef double difference, total, squares, max_spread = 0
        for k in range(d):
            total = squares = 0
            for i in range(count):
                difference = (points[i * step + k] - points[k]) * (<double*>self.inverse_length_scales.data)[k]
                total, squares = total + difference, squares + difference * difference
            if squares - total * total / count > max_spread:
                feature[0], max_spread = k, squares - total * total / count

    cdef void split(self, Py_ssize_t first, Py_ssize_t middle, Py_ssize_t end, Py_ssize_t feature) noexcept nogil:
        """Quickselect: afterwards, no point before `middle` is above any point from `middle` on."""
        cdef Py_ssize_t d = self.n_features, below
        cdef const double* keys = <double*>self.points.data + feature
        cdef uint64_t state = end
        cdef double a, b, c, pivot
        while first < middle < end:
            # Pivots are picked pseudo-randomly, so that no order of the rows is slow.
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            a = keys[(first + (((state >> 43) * (end - first)) >> 21)) * d]
            b = keys[(first + (((state >> 22 & 0x1FFFFF) * (end - first)) >> 21)) * d]
            c = keys[middle * d]
            pivot = max(min(a, b), min(max(a, b), c))
            below = partition(self, first, end, feature, pivot, False)
            if below == first:  # the pivot is the minimum: set its equals aside, however many they are
                first = partition(self, first, end, feature, pivot, True)
            elif below <= middle:
                first = below
            else:
                end = below


# The tree is complete, so it needs no links: a node's points end where those of the next node of its level start.
cdef inline Py_ssize_t first_point(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return (index * tree.n_points) >> level


# A box is its lower corner followed by its upper one.
cdef inline double* box_of(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return <double*>tree.boxes.data + ((<Py_ssize_t>1 << level) + index) * 2 * tree.n_features


cdef Py_ssize_t partition(
    Tree tree, Py_ssize_t first, Py_ssize_t end, Py_ssize_t feature, double pivot, bint or_equal
) noexcept nogil:
    # Constants let the compiler unroll the loop for 2 and 3 features.
    if tree.n_features == 2 and not or_equal:
        return move_below(tree, 2, first, end, feature, pivot, False)
    if tree.n_features == 3 and not or_equal:
        return move_below(tree, 3, first, end, feature, pivot, False)
    return move_below(tree, tree.n_features, first, end, feature, pivot, or_equal)


cdef inline Py_ssize_t move_below(
    Tree tree, Py_ssize_t d, Py_ssize_t first, Py_ssize_t end, Py_ssize_t feature, double pivot, bint or_equal
) noexcept nogil:
    """Move the points below the pivot to the front, and return where they end. A swap is quicker than a branch."""
    cdef Py_ssize_t point, k
    cdef double* points = <double*>tree.points.data
    cdef int32_t* order = <int32_t*>tree.order.data
    cdef double key
    for point in range(first, end):
        key = points[point * d + feature]
        for k in range(d):
            points[first * d + k], points[point * d + k] = points[point * d + k], points[first * d + k]
        order[first], order[point] = order[point], order[first]
        first += key <= pivot if or_equal else key < pivot
    return first
