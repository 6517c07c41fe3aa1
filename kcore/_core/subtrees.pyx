"""Weisfeiler-Lehman relabelling: each vertex gets a number for its label together with those of its neighbours."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from kcore._core.cpu cimport prefetch
from kcore._core.memory cimport INT32, INT64, checked
from kcore._core.scheduler cimport Job

import numpy as np

cnp.import_array()

cdef enum:
    UNKNOWN = -1
    #: The vertices whose slots are fetched before the first of them is looked up.
    BLOCK = 32
    FEW_NEIGHBORS = 24
    STEPS_BETWEEN_POLLS = 1 << 16
    #: A slot holds the place of a record in its low bits, and part of the record's hash above them. 0 is a free slot.
    PLACE_BITS = 40

# The fields of a record. The sorted labels of the neighbours come last.
cdef enum:
    NEW_LABEL, OWN_LABEL, DEGREE, NEIGHBORS

cdef uint64_t PLACE_MASK = (<uint64_t>1 << PLACE_BITS) - 1
cdef uint64_t multiplier = 0x9E3779B97F4A7C15ULL


def swap_multiplier(uint64_t value) -> int:
    """Set the hash's multiplier, and return the old one. Tests set 0, under which all hashes collide."""
    global multiplier
    before, multiplier = multiplier, value
    return before


@cython.final
cdef class Subtrees:
    """The numbers of the neighbourhoods that some graphs hold. Those of the vertices' own labels come first.

    A hash only says where to look. Two neighbourhoods share a number if all their labels are equal.
    """

    cdef cnp.ndarray slots, records
    cdef Py_ssize_t n_used
    cdef int iterations
    cdef readonly Py_ssize_t n_labels

    def __init__(self, Py_ssize_t n_labels, int iterations, Py_ssize_t n_vertices, Py_ssize_t n_edges):
        """There is room for all neighbourhoods to differ. Only the records that get used take memory."""
        self.n_labels, self.iterations, self.n_used = n_labels, iterations, 1
        self.slots = np.zeros(1 + iterations * n_vertices * 4 // 3, np.uint64)
        self.records = np.empty(1 + iterations * (NEIGHBORS * n_vertices + n_edges), np.int32)

    def relabel(self, labels, starts, edge_starts, targets, bint adds):
        """Return, graph by graph, the vertices' labels after 0, 1, 2... iterations.

        Graph g has the vertices from starts[g] to starts[g + 1]. Vertex v has edges to the vertices
        targets[edge_starts[v]:edge_starts[v + 1]], counted from its graph's first. Unless it `adds` new neighbourhoods,
        they get the label -1, and many threads may call it at once.
        """
        cdef Relabelling job = Relabelling()
        if not len(labels) == starts[len(starts) - 1] == len(edge_starts) - 1:
            raise ValueError("the core needs a label and a list of edges for each vertex")
        job.subtrees, job.adds, job.labels, job.targets = self, adds, checked(labels, INT32), checked(targets, INT32)
        job.starts, job.edge_starts = checked(starts, INT64), checked(edge_starts, INT64)
        job.pending = np.empty(BLOCK * (NEIGHBORS + np.diff(edge_starts).max(initial=0)), np.int32)
        job.out = np.empty((self.iterations + 1) * len(labels), np.int32)
        job.run(1, 1)
        return job.out

    cdef inline uint64_t* slot_of(self, uint64_t code) noexcept nogil:
        return <uint64_t*>self.slots.data + ((code >> 32) * <uint64_t>self.slots.shape[0] >> 32)

    cdef int32_t label_of(self, int32_t* record, uint64_t code, bint adds) noexcept nogil:
        cdef uint64_t* slot = self.slot_of(code)
        cdef uint64_t* slots = <uint64_t*>self.slots.data
        cdef uint64_t tag = code >> 8 << PLACE_BITS
        cdef int32_t* known
        while slot[0]:
            known = <int32_t*>self.records.data + (slot[0] & PLACE_MASK)
            if slot[0] & ~PLACE_MASK == tag and are_equal(record, known):
                return known[NEW_LABEL]
            slot = slot + 1 if slot + 1 < slots + self.slots.shape[0] else slots
        if not adds:
            return UNKNOWN
        slot[0], record[NEW_LABEL] = tag | self.n_used, <int32_t>self.n_labels
        memcpy(<int32_t*>self.records.data + self.n_used, record, (NEIGHBORS + record[DEGREE]) * sizeof(int32_t))
        self.n_used += NEIGHBORS + record[DEGREE]
        self.n_labels += 1
        return record[NEW_LABEL]


@cython.final
cdef class Relabelling(Job):
    """One task, which takes each graph through all iterations while it is in the cache."""

    cdef Subtrees subtrees
    cdef cnp.ndarray labels, starts, edge_starts, targets, pending, out
    cdef bint adds

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const int64_t* starts = <int64_t*>self.starts.data
        cdef const int64_t* edge_starts
        cdef int32_t* labels = <int32_t*>self.out.data
        cdef Py_ssize_t graph, size, first, end, n_steps = 0
        cdef int _iteration
        for graph in range(self.starts.shape[0] - 1):
            size, edge_starts = starts[graph + 1] - starts[graph], <int64_t*>self.edge_starts.data + starts[graph]
            memcpy(labels, <int32_t*>self.labels.data + starts[graph], size * sizeof(int32_t))
            for _iteration in range(self.subtrees.iterations):
                for first from 0 <= first < size by BLOCK:
                    end = min(first + BLOCK, size)
                    self.relabel(edge_starts, labels, first, end, labels + size)
                    n_steps += BLOCK + edge_starts[end] - edge_starts[first]
                    if n_steps > STEPS_BETWEEN_POLLS:
                        n_steps = 0
                        if self.must_stop(thread):
                            return
                labels += size
            labels += size

    cdef void relabel(
        self, const int64_t* edge_starts, const int32_t* old, Py_ssize_t first, Py_ssize_t end, int32_t* new
    ) noexcept nogil:
        cdef uint64_t codes[BLOCK]
        cdef int32_t* record = <int32_t*>self.pending.data
        cdef const int32_t* targets
        cdef Py_ssize_t vertex, edge
        for vertex in range(first, end):
            targets = <int32_t*>self.targets.data + edge_starts[vertex]
            record[OWN_LABEL], record[DEGREE] = old[vertex], <int32_t>(edge_starts[vertex + 1] - edge_starts[vertex])
            for edge in range(record[DEGREE]):
                record[NEIGHBORS + edge] = old[targets[edge]]
            sort(record + NEIGHBORS, record[DEGREE])
            codes[vertex - first] = hashed(record)
            prefetch(self.subtrees.slot_of(codes[vertex - first]))
            record += NEIGHBORS + record[DEGREE]
        record = <int32_t*>self.pending.data
        for vertex in range(first, end):
            new[vertex] = self.subtrees.label_of(record, codes[vertex - first], self.adds)
            record += NEIGHBORS + record[DEGREE]


cdef inline uint64_t hashed(const int32_t* record) noexcept nogil:
    cdef uint64_t code = 1
    cdef Py_ssize_t field
    for field in range(OWN_LABEL, NEIGHBORS + record[DEGREE]):
        code = (code + record[field]) * multiplier
        code ^= code >> 29
    return code * multiplier


cdef inline bint are_equal(const int32_t* a, const int32_t* b) noexcept nogil:
    """The degree comes before the neighbours, so neither record is read past its end."""
    cdef Py_ssize_t field
    for field in range(OWN_LABEL, NEIGHBORS + a[DEGREE]):
        if a[field] != b[field]:
            return False
    return True


cdef int compare(const void* a, const void* b) noexcept nogil:
    return ((<int32_t*>a)[0] > (<int32_t*>b)[0]) - ((<int32_t*>a)[0] < (<int32_t*>b)[0])


cdef inline void sort(int32_t* values, Py_ssize_t count) noexcept nogil:
    """A few values are sorted by insertion, without branches that could be mispredicted."""
    cdef Py_ssize_t i, j
    if count > FEW_NEIGHBORS:
        qsort(values, count, sizeof(int32_t), compare)
        return
    for i in range(1, count):
        for j in range(i, 0, -1):
            values[j - 1], values[j] = min(values[j - 1], values[j]), max(values[j - 1], values[j])
