"""Splits boxes of points into halves along every axis, and sorts the pairs of their children into kinds."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from kcore._core.memory cimport FLOAT64, INT32, INT64, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport MAX_AXES

import numpy as np

cnp.import_array()

cpdef enum Kind:
    FAR  # the boxes interact through their series
    SPLIT  # their children are paired
    NEAR  # their points are summed directly
    DROPPED

cdef enum:
    MAX_TASKS = 1024

cdef object UINT8 = np.dtype(np.uint8)


cdef inline void sort_by_corner(
    int n_axes, double* points, Py_ssize_t stride, int64_t* order, Py_ssize_t count, const double* center,
    char* spare, int64_t* counts,
) noexcept nogil:
    """Bit a of a point's corner says whether it lies in the upper half of axis a."""
    cdef Py_ssize_t cursors[1 << MAX_AXES]
    cdef Py_ssize_t tallies[1 << MAX_AXES]
    cdef double* moved = <double*>spare
    cdef int64_t* moved_order = <int64_t*>spare + n_axes * count
    cdef uint8_t* corners = <uint8_t*>(moved_order + count)
    cdef Py_ssize_t i, place = 0
    cdef int axis, corner
    for corner in range(1 << n_axes):
        tallies[corner] = 0
    for i in range(count):
        corner = 0
        for axis in range(n_axes):
            corner |= (points[axis * stride + i] >= center[axis]) << axis
        corners[i] = corner
        tallies[corner] += 1
    for corner in range(1 << n_axes):
        cursors[corner], counts[corner], place = place, tallies[corner], place + tallies[corner]
    if counts[corners[0]] == count:
        return
    for i in range(count):
        place = cursors[corners[i]]
        cursors[corners[i]], moved_order[place] = place + 1, order[i]
        for axis in range(n_axes):
            moved[axis * count + place] = points[axis * stride + i]
    memcpy(order, moved_order, count * sizeof(int64_t))
    for axis in range(n_axes):
        memcpy(points + axis * stride, moved + axis * count, count * sizeof(double))


@cython.final
cdef class Splitting(Job):
    cdef cnp.ndarray points, order, firsts, counts, centers, child_counts, rooms
    cdef Py_ssize_t boxes_per_task

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t box, first, count, stride = self.points.shape[1]
        cdef char* spare = <char*>row_of(self.rooms, thread)
        cdef double* points
        cdef int64_t* order
        cdef int64_t* counts
        for box in range(index * self.boxes_per_task, min((index + 1) * self.boxes_per_task, self.firsts.shape[0])):
            first, count = (<int64_t*>self.firsts.data)[box], (<int64_t*>self.counts.data)[box]
            points, order = <double*>self.points.data + first, <int64_t*>self.order.data + first
            counts = <int64_t*>row_of(self.child_counts, box)
            if self.points.shape[0] == 1:
                sort_by_corner(1, points, stride, order, count, row_of(self.centers, box), spare, counts)
            elif self.points.shape[0] == 2:
                sort_by_corner(2, points, stride, order, count, row_of(self.centers, box), spare, counts)
            else:
                sort_by_corner(3, points, stride, order, count, row_of(self.centers, box), spare, counts)


def split_boxes(points, order, firsts, counts, centers, allowed_threads):
    """Reorder each box's points, which are columns, and their numbers in `order`. Returns the count in each corner."""
    cdef Splitting job = Splitting()
    cdef int n_threads = min(threads_for(5.0 * counts.sum(), allowed_threads), len(counts))
    assert 1 <= len(points) <= MAX_AXES and counts.min() > 0 and centers.shape == (len(counts), len(points))
    job.points, job.order, job.centers = checked(points, FLOAT64), checked(order, INT64), checked(centers, FLOAT64)
    job.firsts, job.counts = checked(firsts, INT64), checked(counts, INT64)
    job.child_counts = np.empty((len(counts), 1 << len(points)), INT64)
    job.rooms = rooms_for(n_threads, (8 * len(points) + 9) * counts.max())
    job.boxes_per_task = pieces(len(counts), MAX_TASKS)
    job.run(pieces(len(counts), job.boxes_per_task), n_threads)
    return job.child_counts


cdef struct Children:
    const int64_t* starts  # of each parent's
    const int64_t* counts
    const uint8_t* corners
    const uint8_t* can_split

# For each target box, some source boxes, and the numbers of their offsets from it.
cdef struct Lists:
    int64_t* starts
    int32_t* sources
    int32_t* offsets

# For one offset. A pair's work is its number of pairs of points, and it is heavy if that exceeds the threshold.
cdef struct Tally:
    int64_t n_heavy, heavy_work, light_work


cdef Children children_of(level) except *:
    return Children(
        <int64_t*>checked(level.starts, INT64).data, <int64_t*>checked(level.counts, INT64).data,
        <uint8_t*>checked(level.corners, UINT8).data, <uint8_t*>checked(level.can_split, np.dtype(bool)).data,
    )


cdef Lists lists_of(starts, sources, offsets) except *:
    return Lists(
        <int64_t*>checked(starts, INT64).data, <int32_t*>checked(sources, INT32).data,
        <int32_t*>checked(offsets, INT32).data,
    )


@cython.final
cdef class ChildPairs(Job):
    """The pairs of children of some pairs of boxes. `table[offset, corner, other corner]` gives their offsets.

    A light pair is NEAR, unless its offset's kind is DROPPED. A heavy one is of its offset's kind.
    """

    cdef Children x, y
    cdef Lists parents
    cdef Lists lists[3]
    cdef cnp.ndarray table, kinds, thresholds, tallies, sizes, near_work
    cdef object kept, allowed_threads
    cdef Py_ssize_t n_parents, n_targets, n_pairs, parents_per_task
    cdef bint is_listing

    def __init__(self, x, y, parents, table, allowed_threads):
        self.kept, self.allowed_threads, self.table = (x, y, parents), allowed_threads, checked(table, INT32)
        self.x, self.y, self.parents = children_of(x), children_of(y), lists_of(parents[0], parents[1], parents[2])
        self.n_parents, self.n_targets, self.n_pairs = len(parents[0]) - 1, len(x.counts), len(parents[1])
        self.parents_per_task = pieces(self.n_parents, MAX_TASKS)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t parent, target
        for parent in range(index * self.parents_per_task, min((index + 1) * self.parents_per_task, self.n_parents)):
            for target in range(self.x.starts[parent], self.x.starts[parent + 1]):
                if self.is_listing:
                    self.visit(True, parent, target, NULL)
                else:
                    self.visit(False, parent, target, <Tally*>row_of(self.tallies, thread))

    cdef inline void visit(self, bint is_listing, Py_ssize_t parent, Py_ssize_t target, Tally* tallies) noexcept nogil:
        cdef Children y = self.y
        cdef Py_ssize_t n_corners = self.table.shape[1], pair, source, other
        cdef Py_ssize_t cursors[3]
        cdef int64_t count = self.x.counts[target], work, near_work = 0
        cdef bint can_split = self.x.can_split[target]
        cdef const uint8_t* kinds = <uint8_t*>self.kinds.data
        cdef const int64_t* thresholds = <int64_t*>self.thresholds.data
        cdef const int32_t* offsets
        cdef int kind, offset
        for kind in range(3):
            cursors[kind] = self.lists[kind].starts[target] if is_listing else 0
        for pair in range(self.parents.starts[parent], self.parents.starts[parent + 1]):
            offsets = <int32_t*>self.table.data + self.parents.offsets[pair] * n_corners * n_corners
            offsets, other = offsets + self.x.corners[target] * n_corners, self.parents.sources[pair]
            for source in range(y.starts[other], y.starts[other + 1]):
                offset, work = offsets[y.corners[source]], count * y.counts[source]
                kind = kinds[offset]
                if kind == DROPPED:
                    continue
                if work <= thresholds[offset] or kind == SPLIT and not (can_split and y.can_split[source]):
                    kind = NEAR
                if is_listing:
                    self.lists[kind].sources[cursors[kind]], self.lists[kind].offsets[cursors[kind]] = source, offset
                elif kind == NEAR:
                    tallies[offset].light_work += work
                    near_work += work
                else:
                    tallies[offset].n_heavy += 1
                    tallies[offset].heavy_work += work
                cursors[kind] += 1
        if not is_listing:
            (<int64_t*>self.near_work.data)[target] = near_work
            for kind in range(3):
                (<int64_t*>row_of(self.sizes, kind))[target + 1] = cursors[kind]

    cdef int n_threads(self) except -1:
        return threads_for(2.0 * self.n_pairs * self.table.shape[1] * self.table.shape[2], self.allowed_threads)

    def tally(self, kinds, thresholds):
        """The fields of `Tally`, as three rows with a column for each offset."""
        cdef int n_threads = self.n_threads()
        self.kinds, self.thresholds, self.is_listing = checked(kinds, UINT8), checked(thresholds, INT64), False
        self.sizes, self.near_work = np.zeros((3, self.n_targets + 1), INT64), np.empty(self.n_targets, INT64)
        self.tallies = rooms_for(n_threads, len(kinds) * sizeof(Tally))
        self.tallies.fill(0)
        self.run(pieces(self.n_parents, self.parents_per_task), n_threads)
        return self.tallies.view(INT64).sum(axis=0).reshape(-1, 3).T

    def listed(self):
        """By the latest tally: the FAR, SPLIT and NEAR pairs, as the arrays of `Lists`; each target's NEAR work."""
        found = [(starts, *np.empty((2, starts[self.n_targets]), INT32)) for starts in self.sizes.cumsum(axis=1)]
        for kind in range(3):
            self.lists[kind] = lists_of(found[kind][0], found[kind][1], found[kind][2])
        self.is_listing = True
        self.run(pieces(self.n_parents, self.parents_per_task), self.n_threads())
        return found, self.near_work
