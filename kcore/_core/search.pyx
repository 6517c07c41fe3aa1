"""A k-d tree, and its searches for the nearest rows and for the pairs in a support."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from kcore._core.counters cimport counter_add, counter_read
from kcore._core.cpu cimport prefetch
from kcore._core.engine cimport Program, nowhere
from kcore._core.memory cimport INT64, rooms_for, round_up, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.selection cimport FEW_POINTS, Rows, Sorter, Split, select
from kcore._core.sparse cimport Mode, RowSink, sort_keys
from kcore._core.table cimport PACKET, TILE_UNIT, Descent, Nodes, Reduction, Shortlists, Tile

import numpy as np

cnp.import_array()

cdef enum:
    LEAF_POINTS = PACKET
    BLOCK_LEVELS = 2  # a block is a node this far above the leaves
    BLOCK_ROWS = 2 * TILE_UNIT
    CHUNK = 4 * TILE_UNIT  # candidates measured at a time
    TOP_LEVELS = 4  # where nodes are too few for the threads, so that these share each node
    CROWD = 4096  # a wide block that meets more points than this is halved

cdef struct Walk:
    double* box
    uint64_t* keys  # a candidate's column in the high half, and its place in the tree in the low half
    Py_ssize_t n_keys, n_met, max_met
    double nanoseconds  # a model of the time spent


@cython.final
cdef class Tree(Job):
    """A k-d tree split at medians, which unlike a grid stays balanced on clusters, outliers and duplicates.

    `points` is a float64 copy in the tree's order, and `order` their rows.
    """

    cdef readonly cnp.ndarray points, order, boxes
    cdef readonly int depth
    cdef cnp.ndarray inverse_length_scales, lowest
    cdef Py_ssize_t n_points, n_features
    cdef int task_level, task_depth
    cdef bint splits_by_variance, is_top
    cdef Split unfinished[1 << TOP_LEVELS]

    def __init__(self, values, inverse_length_scales, allowed_threads, bint splits_by_variance=False):
        self.splits_by_variance, self.inverse_length_scales = splits_by_variance, np.array(inverse_length_scales, float)
        self.n_points, self.n_features = values.shape
        while self.n_points > <Py_ssize_t>LEAF_POINTS << self.depth:
            self.depth += 1
        self.boxes, self.lowest = np.empty((2 << self.depth, 2, self.n_features)), np.empty(2 << self.depth, np.int32)
        cdef int n_threads = threads_for(self.n_points * self.depth * (10.0 + self.n_features), allowed_threads)
        cdef Sorter sorter = Sorter(values, n_threads)
        cdef Py_ssize_t node
        self.points, self.order = sorter.points, sorter.order
        # The tree doesn't depend on the threads. They go level by level until there are subtrees enough for them.
        while self.task_level < TOP_LEVELS and self.n_points >> self.task_level > 2 * FEW_POINTS:
            for node in range(1 << self.task_level):
                self.narrow_down(sorter, node)
            self.is_top = True
            self.run(1 << self.task_level, n_threads)
            self.task_level, self.is_top = self.task_level + 1, False
        while self.task_level < self.depth and 1 << self.task_level < 8 * n_threads:
            self.run(1 << self.task_level, n_threads)
            self.task_level += 1
        self.task_depth = self.depth - self.task_level
        self.run(1 << self.task_level, n_threads)
        for node in range((1 << self.task_level) - 1, 0, -1):
            self.join_children(node)

    cdef int narrow_down(self, Sorter sorter, Py_ssize_t index) except -1:
        """Do most of a large node's split on all threads, and leave the rest of it to a task."""
        cdef Split* split = self.unfinished + index
        cdef int level = self.task_level
        split.first, split.end, split.feature = first_point(self, level, index), first_point(self, level, index + 1), 0
        self.find_most_varied(split.first, split.end, 1024, &split.feature)
        return sorter.narrow_down(split, first_point(self, level + 1, 2 * index + 1))

    cdef void join_children(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t d = self.n_features, k
        cdef double* box = <double*>self.boxes.data + node * 2 * d
        cdef const double* children = <double*>self.boxes.data + node * 4 * d
        cdef int32_t* lowest = <int32_t*>self.lowest.data
        lowest[node] = min(lowest[2 * node], lowest[2 * node + 1])
        for k in range(d):
            box[k], box[d + k] = min(children[k], children[2 * d + k]), max(children[d + k], children[3 * d + k])

    cdef Nodes nodes(self) noexcept:
        return Nodes(
            <double*>self.points.data, <int32_t*>self.order.data, <double*>self.boxes.data, <int32_t*>self.lowest.data,
            self.n_points, self.depth,
        )

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.is_top:
            select(self.rows(), self.unfinished[index], first_point(self, self.task_level + 1, 2 * index + 1))
        else:
            self.build(self.task_level, index, self.task_depth, thread)

    cdef Rows rows(self) noexcept nogil:
        return Rows(<double*>self.points.data, <int32_t*>self.order.data, self.n_features)

    cdef void build(self, int level, Py_ssize_t index, int levels_left, int thread) noexcept nogil:
        cdef Split split = Split(first_point(self, level, index), first_point(self, level, index + 1), 0)
        cdef Py_ssize_t node = (<Py_ssize_t>1 << level) + index, point
        cdef int32_t* lowest = <int32_t*>self.lowest.data
        if split.end - split.first > 4096 and self.must_stop(thread):
            return
        self.bound(split.first, split.end, box_of(self, level, index), &split.feature)
        if level == self.depth:
            lowest[node] = <int32_t>self.n_points
            for point in range(split.first, split.end):
                lowest[node] = min(lowest[node], (<int32_t*>self.order.data)[point])
            return
        if self.splits_by_variance:
            self.find_most_varied(split.first, split.end, 64, &split.feature)
        select(self.rows(), split, first_point(self, level + 1, 2 * index + 1))
        if levels_left > 0:
            self.build(level + 1, 2 * index, levels_left - 1, thread)
            self.build(level + 1, 2 * index + 1, levels_left - 1, thread)
            lowest[node] = min(lowest[2 * node], lowest[2 * node + 1])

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

    cdef void find_most_varied(
        self, Py_ssize_t first, Py_ssize_t end, Py_ssize_t n_sampled, Py_ssize_t* feature
    ) noexcept nogil:
        """Set `feature` to the one with the largest variance in a sample, unless the sample doesn't vary.

        With many features, splitting there keeps more near points together than splitting the widest does.
        """
        cdef Py_ssize_t d = self.n_features, count = min(end - first, n_sampled), i, k
        cdef Py_ssize_t step = (end - first) // count * d
        cdef const double* points = <double*>self.points.data + first * d
        cdef double difference, total, squares, max_spread = 0
        for k in range(d):
            total = squares = 0
            for i in range(count):
                difference = (points[i * step + k] - points[k]) * (<double*>self.inverse_length_scales.data)[k]
                total, squares = total + difference, squares + difference * difference
            if squares - total * total / count > max_spread:
                feature[0], max_spread = k, squares - total * total / count


# The tree is complete, so it needs no links: a node's points end where those of the next node of its level start.
cdef inline Py_ssize_t first_point(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return (index * tree.n_points) >> level


# A box is its lower corner followed by its upper one.
cdef inline double* box_of(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return <double*>tree.boxes.data + ((<Py_ssize_t>1 << level) + index) * 2 * tree.n_features


@cython.final
cdef class NearestByTree(Job):
    """Finds the nearest rows of Y. The leaves of X's tree are the packets that search together.

    `distance` is one SQUARED, SCALED or ABSOLUTE leaf in float64. `keys` and `indices` get one row per row of X.
    """

    cdef Program distance
    cdef Tree x
    cdef Descent* descents
    cdef Shortlists results
    cdef Py_ssize_t step, packets_per_task, max_work, work, n_cut_short
    cdef double allowed  # the work at which a trial has failed
    cdef int n_threads
    cdef bint skips_own
    cdef const int64_t* limits

    def __init__(
        self, Program distance, Tree x, Tree y, cnp.ndarray keys, cnp.ndarray indices, bint skips_own,
        cnp.ndarray limits,
    ):
        cdef Py_ssize_t length = keys.shape[1]
        cdef Descent* descent
        cdef double* lists
        cdef int thread
        self.distance, self.x, self.skips_own = distance, x, skips_own
        self.limits = NULL if limits is None else <int64_t*>distance.keep(limits, INT64)
        self.results = Shortlists(<double*>keys.data, <int64_t*>indices.data, NULL, length)
        self.n_threads = distance.threads(x.n_points * (200.0 + 50 * length))
        self.descents = <Descent*>distance.allocate(self.n_threads * sizeof(Descent))
        cdef cnp.ndarray rooms = rooms_for(self.n_threads, 8 * PACKET * (x.n_features + 2 * length + 1))
        distance.arrays += y, rooms
        for thread in range(self.n_threads):
            descent = self.descents + thread
            descent.distance, descent.tree, descent.packet = &distance.code.reduction, y.nodes(), row_of(rooms, thread)
            lists = descent.packet + PACKET * x.n_features
            descent.lists = Shortlists(lists, <int64_t*>lists + PACKET * length, lists + 2 * PACKET * length, length)

    def search(self, double nanoseconds) -> bool:
        """Search, if a trial on a few packets predicts less time than this.

        Returns whether it did. The trial counts its work instead of reading a clock.
        """
        cdef Py_ssize_t n_packets = <Py_ssize_t>1 << self.x.depth
        cdef double allowed = min(nanoseconds / (0.3 + 0.05 * self.x.n_features), 1e18)
        self.allowed = allowed
        self.search_every(max(1, n_packets // 16) | 1, <Py_ssize_t>(allowed * min(1, 4.0 / n_packets)))
        if self.work * self.step >= allowed:
            return False
        if self.step > 1 or self.n_cut_short:
            self.allowed = INFINITY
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
            if self.must_stop(thread) or <double>counter_read(&self.work) * self.step >= self.allowed:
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


@cython.final
cdef class TreeSearch(RowSink):
    """Finds the pairs in one ball or box, by a tree on each side.

    For each block of nearby rows of X, it collects the points of Y near the block's bounding box, sorts them by column
    once, and computes the block against them as a dense tile. Every row then comes out sorted.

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
        program.arrays.append(rooms := rooms_for(n_threads, 8 * (2 * d + 2 * y.n_points + 1)))
        for thread in range(n_threads):
            self.walks[thread].box = row_of(rooms, thread)
            self.walks[thread].keys = <uint64_t*>self.walks[thread].box + 2 * d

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
        if self.mode != Mode.BOUND:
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
        if self.mode != Mode.MULTIPLY:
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
                if self.mode == Mode.BOUND:
                    self.cursors[rows[place]] += n_marked
                elif n_marked:
                    if self.mode == Mode.FILL:
                        self.fetch_row(rows[place], n_marked)
                    self.push_marked(thread, rows[place], columns, 0, masks, count, values + place * tile.stride * size)

    cdef void fetch_row(self, Py_ssize_t row, Py_ssize_t count) noexcept nogil:
        """Prefetch a row of the result. Nearby points can have their rows anywhere in it, so each is a cache miss."""
        cdef Py_ssize_t value_size = 4 if self.is_single else 8, index_size = 8 if self.has_wide_indices else 4, offset
        for offset in range(0, count * value_size + 63, 64):
            prefetch(self.data + self.cursors[row] * value_size + offset)
        for offset in range(0, count * index_size + 63, 64):
            prefetch(self.indices + self.cursors[row] * index_size + offset)
