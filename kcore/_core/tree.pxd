cimport numpy as cnp

from kcore._core.scheduler cimport Job

cdef enum:
    LEAF_POINTS = 16


cdef class Tree(Job):
    cdef readonly cnp.ndarray points, order
    cdef cnp.ndarray boxes, slopes
    cdef Py_ssize_t n_points, n_features
    cdef int depth, task_level, task_depth

    cdef void build(self, int level, Py_ssize_t index, int levels_left, int thread) noexcept nogil
    cdef void split(self, Py_ssize_t first, Py_ssize_t middle, Py_ssize_t end, Py_ssize_t feature) noexcept nogil
    cdef double bound(self, Py_ssize_t first, Py_ssize_t end, double* box, Py_ssize_t* widest) noexcept nogil


# The tree is complete, so it needs no links: node `index` of a level holds the points from here to the next one's.
cdef inline Py_ssize_t first_point(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return (index * tree.n_points) >> level


# A box is its lower corner followed by its upper one.
cdef inline double* box_of(Tree tree, int level, Py_ssize_t index) noexcept nogil:
    return <double*>tree.boxes.data + ((<Py_ssize_t>1 << level) + index) * 2 * tree.n_features
