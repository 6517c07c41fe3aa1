"""A machine's decisions and votes, for many classes, one against one. The pairs come in LIBSVM's order."""

cimport numpy as cnp

from kcore._core.memory cimport FLOAT64, INTP, checked, row_of

import numpy as np

cnp.import_array()


cdef int require_pairs(cnp.ndarray values, Py_ssize_t n_classes) except -1:
    if checked(values, FLOAT64).ndim != 2 or values.shape[1] != n_classes * (n_classes - 1) // 2:
        raise ValueError("each pair of classes needs a column")
    return 0


def sums_by_pair(cnp.ndarray by_class):
    """A column for each pair of classes, from each row's sums by class and by the other class."""
    cdef Py_ssize_t n_classes = by_class.shape[1], row, i, j
    if by_class.ndim != 3 or by_class.shape[2] != n_classes - 1:
        raise ValueError("each class needs a sum against each other one")
    cdef cnp.ndarray sums = np.empty((len(checked(by_class, FLOAT64)), n_classes * (n_classes - 1) // 2))
    cdef double* out = <double*>sums.data
    cdef const double* own
    with nogil:
        for row in range(sums.shape[0]):
            own = row_of(by_class, row)
            for i in range(n_classes):
                for j in range(i + 1, n_classes):
                    out[0] = own[i * (n_classes - 1) + j - 1] + own[j * (n_classes - 1) + i]
                    out += 1
    return sums


def tally(cnp.ndarray decisions, Py_ssize_t n_classes, bint first_wins_ties) -> tuple:
    """Each class's votes and the sum of the decisions in its favour, for rows that have a decision for each pair."""
    require_pairs(decisions, n_classes)
    cdef cnp.ndarray votes = np.zeros((len(decisions), n_classes), INTP)
    cdef cnp.ndarray confidences = np.zeros((len(decisions), n_classes))
    cdef const double* decision = <double*>decisions.data
    cdef Py_ssize_t row, i, j, n_won
    cdef Py_ssize_t* own_votes
    cdef double* own
    cdef double total
    cdef bint wins
    with nogil:
        for row in range(decisions.shape[0]):
            own_votes, own = <Py_ssize_t*>votes.data + row * n_classes, row_of(confidences, row)
            for i in range(n_classes):
                n_won, total = 0, 0
                for j in range(i + 1, n_classes):
                    wins = decision[0] >= 0 if first_wins_ties else decision[0] > 0
                    n_won, total = n_won + wins, total + decision[0]
                    own_votes[j], own[j] = own_votes[j] + (not wins), own[j] - decision[0]
                    decision += 1
                own_votes[i], own[i] = own_votes[i] + n_won, own[i] + total
    return votes, confidences


def coupling_matrices(cnp.ndarray wins, Py_ssize_t n_classes):
    """Wu, Lin and Weng's Q for each row of the probabilities that each pair's first class wins, plus 1.

    Adding 1 to each entry changes p' Q p by a constant, and makes Q regular.
    """
    require_pairs(wins, n_classes)
    cdef cnp.ndarray matrices = np.ones((len(wins), n_classes, n_classes))
    cdef const double* win = <double*>wins.data
    cdef Py_ssize_t row, i, j
    cdef double* Q
    with nogil:
        for row in range(wins.shape[0]):
            Q = row_of(matrices, row)
            for i in range(n_classes):
                for j in range(i + 1, n_classes):
                    Q[i * n_classes + j] = Q[j * n_classes + i] = 1 - win[0] * (1 - win[0])
                    Q[i * n_classes + i] += (1 - win[0]) * (1 - win[0])
                    Q[j * n_classes + j] += win[0] * win[0]
                    win += 1
    return matrices
