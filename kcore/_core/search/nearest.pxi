# The nearest rows by a k-d tree. X has a tree too, whose leaves are the packets that search together.

cdef class NearestByTree(Job):
    """`distance` is one SQUARED, SCALED or ABSOLUTE leaf in float64. `keys` and `indices` get one row per row of X."""

    cdef Program distance
    cdef Tree x
    cdef Descent* descents
    cdef Shortlists results
    cdef Py_ssize_t step, packets_per_task, max_work, work, n_cut_short
    cdef int n_threads
    cdef bint skips_own
    cdef const int64_t* limits

    def __init__(
        self, Program distance, Tree x, Tree y, cnp.ndarray keys, cnp.ndarray indices, bint skips_own,
        cnp.ndarray limits,
    ):
        cdef Py_ssize_t length = keys.shape[1]
        cdef Descent* descent
        cdef int thread
        self.distance, self.x, self.skips_own = distance, x, skips_own
        self.limits = NULL if limits is None else <int64_t*>distance.keep(limits, INT64)
        self.results = Shortlists(<double*>keys.data, <int64_t*>indices.data, NULL, length)
        self.n_threads = distance.threads(x.n_points * (200.0 + 50 * length))
        self.descents = <Descent*>distance.allocate(self.n_threads * sizeof(Descent))
        distance.arrays.append(y)
        for thread in range(self.n_threads):
            descent = self.descents + thread
            descent.distance, descent.tree = &distance.code.reduction, y.nodes()
            descent.packet = <double*>distance.allocate(PACKET * x.n_features * sizeof(double))
            descent.lists = Shortlists(
                <double*>distance.allocate(PACKET * length * sizeof(double)),
                <int64_t*>distance.allocate(PACKET * length * sizeof(int64_t)),
                <double*>distance.allocate(PACKET * sizeof(double)),
                length,
            )

    def search(self, double nanoseconds) -> bool:
        """Search, if a trial on a few packets predicts less time than this.

        Returns whether it did. The trial counts its work instead of reading a clock.
        """
        cdef Py_ssize_t n_packets = <Py_ssize_t>1 << self.x.depth
        cdef double allowed = min(nanoseconds / (0.3 + 0.05 * self.x.n_features), 1e18)
        self.search_every(max(1, n_packets // 16) | 1, <Py_ssize_t>(allowed * min(1, 4.0 / n_packets)))
        if self.work * self.step >= allowed:
            return False
        if self.step > 1 or self.n_cut_short:
            self.search_every(1, INT64_MAX)
        return True

    cdef int search_every(self, Py_ssize_t step, Py_ssize_t max_work) except -1:
        cdef Py_ssize_t n_packets = (<Py_ssize_t>1 << self.x.depth) // step
        self.step, self.max_work, self.packets_per_task = step, max_work, min(16, pieces(n_packets, 64))
        return self.run(pieces(n_packets, self.packets_per_task), self.n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t n_packets = (<Py_ssize_t>1 << self.x.depth) // self.step, packet, work = 0
        cdef Descent descent = self.descents[thread]
        for packet in range(index * self.packets_per_task, min((index + 1) * self.packets_per_task, n_packets)):
            if self.must_stop(thread):
                return
            descent.work_left = self.max_work
            self.search_packet(&descent, packet * self.step + self.step // 2)
            work += self.max_work - descent.work_left
            if descent.work_left <= 0:
                counter_add(&self.n_cut_short, 1)
        counter_add(&self.work, work)

    cdef void search_packet(self, Descent* descent, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t d = self.x.n_features, length = self.results.length, lane, k, place
        cdef Py_ssize_t first = first_point(self.x, self.x.depth, leaf)
        cdef Py_ssize_t count = first_point(self.x, self.x.depth, leaf + 1) - first
        cdef const int32_t* rows = <int32_t*>self.x.order.data + first
        cdef const double* points = <double*>self.x.points.data + first * d
        for lane in range(PACKET):
            descent.own[lane] = rows[lane] if self.skips_own and lane < count else -1
            descent.limits[lane] = self.limits[rows[lane]] if self.limits != NULL and lane < count else INT64_MAX
            descent.lists.worst[lane] = INFINITY
            for k in range(d):
                descent.packet[k * PACKET + lane] = points[min(lane, count - 1) * d + k]
        for place in range(count * length):
            descent.lists.keys[place], descent.lists.indices[place] = INFINITY, INT64_MAX
        for lane in range(count):  # these rows lie anywhere in the result
            for place in range(0, min(length, 32) + 7, 8):
                prefetch(self.results.keys + rows[lane] * length + place)
                prefetch(self.results.indices + rows[lane] * length + place)
        self.distance.loops.descend(descent, 1, (1 << count) - 1)
        for lane in range(count):
            memcpy(self.results.keys + rows[lane] * length, descent.lists.keys + lane * length, 8 * length)
            memcpy(self.results.indices + rows[lane] * length, descent.lists.indices + lane * length, 8 * length)
