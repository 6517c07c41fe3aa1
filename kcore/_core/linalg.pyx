"""BLAS on the core's threads. The pieces depend on the shapes alone, so any number of threads gives the same bits."""

cimport cython
cimport numpy as cnp
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from kcore._core.counters cimport counter_add, counter_read
from kcore._core.memory cimport FLOAT64, INTP, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for

import numpy as np

cnp.import_array()

cdef enum:
    TILE = 512  # of a product
    DEPTH = 2048  # of one call, which keeps it short enough for Ctrl-C
    ENOUGH_TASKS = 32
    STEP = 128  # the rows of a triangle that are solved for at once; the rest is products, which are quicker
    FEW_COLUMNS = 2  # for more, BLAS's copy of the other matrix pays


cdef struct View:
    double* data
    int rows, columns
    Py_ssize_t down, across


cdef View view(cnp.ndarray matrix) except *:
    """Its rows or its columns must each be contiguous."""
    assert matrix.ndim == 2 and matrix.dtype == FLOAT64
    cdef View found = View(
        <double*>matrix.data, matrix.shape[0], matrix.shape[1], matrix.strides[0] // 8, matrix.strides[1] // 8
    )
    if found.rows == 1:
        found.down = 1 if found.across != 1 else found.columns
    if found.columns == 1:
        found.across = 1 if found.down != 1 else found.rows
    assert by_columns(found) or by_columns(turned(found))
    return found


cdef inline bint by_columns(View a) noexcept nogil:
    return a.down == 1 and a.across >= a.rows


cdef inline View turned(View a) noexcept nogil:
    return View(a.data, a.columns, a.rows, a.across, a.down)


cdef inline View part(View a, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    """It ends at the matrix's edges."""
    cdef double* data = a.data + row * a.down + column * a.across
    return View(data, min(rows, a.rows - row), min(columns, a.columns - column), a.down, a.across)


cdef inline int leading(View a) noexcept nogil:
    return a.across if by_columns(a) else a.down


cdef inline char* turn(View a) noexcept nogil:
    return "N" if by_columns(a) else "T"


cdef void multiply(double alpha, View a, View b, double beta, View c) noexcept nogil:
    """c = alpha a b + beta c"""
    cdef int lda = leading(a), ldb = leading(b), ldc = leading(c), b_step = b.down, c_step = c.down, j
    cdef View stored = a if by_columns(a) else turned(a)
    if c.columns <= FEW_COLUMNS:
        for j in range(c.columns):
            dgemv(
                turn(a), &stored.rows, &stored.columns, &alpha, a.data, &lda, b.data + j * b.across, &b_step, &beta,
                c.data + j * c.across, &c_step,
            )
    elif c.rows <= FEW_COLUMNS or not by_columns(c):
        multiply(alpha, turned(b), turned(a), beta, turned(c))
    else:
        dgemm(
            turn(a), turn(b), &c.rows, &c.columns, &a.columns, &alpha, a.data, &lda, b.data, &ldb, &beta, c.data, &ldc
        )


cdef void square(double alpha, View a, double beta, View c) noexcept nogil:
    """The lower triangle of c = alpha a a' + beta c, which is stored by columns."""
    cdef int lda = leading(a), ldc = leading(c)
    dsyrk("L", turn(a), &c.rows, &a.columns, &alpha, a.data, &lda, &beta, c.data, &ldc)


cdef void divide(View triangle, bint is_lower, View b) noexcept nogil:
    """b = triangle^-1 b"""
    cdef int lda = leading(triangle), ldb = leading(b), step = b.down, j
    cdef char* half = "L" if is_lower == by_columns(triangle) else "U"
    cdef double one = 1
    if b.columns <= FEW_COLUMNS:
        for j in range(b.columns):
            dtrsv(half, turn(triangle), "N", &b.rows, triangle.data, &lda, b.data + j * b.across, &step)
    elif by_columns(b):
        dtrsm("L", half, turn(triangle), "N", &b.rows, &b.columns, &one, triangle.data, &lda, b.data, &ldb)
    else:
        dtrsm(
            "R", half, "T" if by_columns(triangle) else "N", "N", &b.columns, &b.rows, &one, triangle.data, &lda,
            b.data, &ldb,
        )


cdef double nanoseconds(double rows, double depth, double columns) noexcept:
    """Of a product. With few rows or columns, the time goes to reading the other matrix."""
    return 0.05 * depth * (rows + 4) * (columns + 4)


@cython.final
cdef class Product(Job):
    """A task is a tile of the result. Where tiles are few, the sums are cut into layers, which are added in order."""

    cdef View left, right, out
    cdef double alpha, beta
    cdef bint is_square
    cdef Py_ssize_t n_down, n_tiles, depth
    cdef cnp.ndarray layers

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t layer = index // self.n_tiles, tile = index % self.n_tiles, start = layer * self.depth
        cdef Py_ssize_t row = tile % self.n_down * TILE, column = tile // self.n_down * TILE
        cdef Py_ssize_t stop = min(start + self.depth, self.left.columns)
        cdef View out = self.out, left
        cdef double beta = 0 if layer else self.beta
        if self.is_square and row < column:
            return
        if layer:
            out = View(row_of(self.layers, layer - 1), out.rows, out.columns, 1, out.rows)
        out = part(out, row, TILE, column, TILE)
        while start < stop and not self.must_stop(thread):
            left = part(self.left, row, TILE, start, min(DEPTH, stop - start))
            if self.is_square and row == column:
                square(self.alpha, left, beta, out)
            else:
                multiply(self.alpha, left, part(self.right, start, left.columns, column, TILE), beta, out)
            start, beta = start + DEPTH, 1


def add_product(double alpha, left, right, double beta, out, allowed_threads) -> None:
    """out = alpha left right + beta out. None of them is empty.

    If `right` is None, it stands for the transpose of `left`. Then only the lower triangle is written, of a matrix in
    Fortran order.
    """
    cdef Product job = Product()
    job.is_square, job.alpha, job.beta, job.left, job.out = right is None, alpha, beta, view(left), view(out)
    job.right = turned(job.left) if job.is_square else view(right)
    cdef Py_ssize_t rows = job.left.rows, depth = job.left.columns, columns = job.right.columns
    assert depth == job.right.rows and out.shape == (rows, columns) and (by_columns(job.out) or not job.is_square)
    job.n_down = pieces(rows, TILE)
    job.n_tiles = job.n_down * pieces(columns, TILE)
    job.depth = max(pieces(depth, pieces(ENOUGH_TASKS, job.n_tiles)), TILE)
    job.layers = np.zeros((pieces(depth, job.depth) - 1, columns, rows))
    job.run((1 + len(job.layers)) * job.n_tiles, threads_for(nanoseconds(rows, depth, columns), allowed_threads))
    if len(job.layers):
        with np.errstate(all="ignore"):  # as quiet as BLAS
            out += np.add.reduce(job.layers).T


cdef class WithTriangle(Job):
    cdef View triangle

    cdef void substitute(self, View triangle, bint is_lower, View b, int thread) noexcept nogil:
        """b = triangle^-1 b. The halves are solved in turn, and the first is taken out of the second."""
        cdef Py_ssize_t half = pieces(b.rows, 2 * STEP) * STEP, start = 0
        if b.rows <= STEP or (b.columns <= FEW_COLUMNS and b.rows <= DEPTH):
            divide(triangle, is_lower, b)
            return
        cdef Py_ssize_t first = 0 if is_lower else half, n_first = half if is_lower else b.rows - half
        cdef Py_ssize_t second = half - first, n_second = b.rows - n_first
        cdef View solved = part(b, first, n_first, 0, b.columns), rest = part(b, second, n_second, 0, b.columns)
        cdef View corner = part(triangle, second, n_second, first, n_first)
        self.substitute(part(triangle, first, n_first, first, n_first), is_lower, solved, thread)
        while start < n_first:
            if self.must_stop(thread):
                return
            multiply(-1, part(corner, 0, n_second, start, TILE), part(solved, start, TILE, 0, b.columns), 1, rest)
            start += TILE
        self.substitute(part(triangle, second, n_second, second, n_second), is_lower, rest, thread)


cdef Py_ssize_t panel_width(Py_ssize_t n_columns) noexcept:
    """Each panel reads the whole triangle, so narrow ones are slow. But there must be enough of them."""
    cdef Py_ssize_t n_panels = 1  # a power of two, which threads can share evenly
    while n_columns // (2 * n_panels) >= (96 if n_panels > 1 else 24) and n_panels < ENOUGH_TASKS // 2:
        n_panels *= 2
    return min(8 * pieces(n_columns, 8 * n_panels), 256)


@cython.final
cdef class Substitution(WithTriangle):
    cdef View b
    cdef bint is_lower
    cdef Py_ssize_t width

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef View panel = part(self.b, 0, self.b.rows, index * self.width, self.width)
        self.substitute(self.triangle, self.is_lower, panel, thread)


def substitute(triangle, bint is_lower, b, allowed_threads) -> None:
    """b = triangle^-1 b, which is not empty."""
    cdef Substitution job = Substitution()
    job.triangle, job.is_lower, job.b, job.width = view(triangle), is_lower, view(b), panel_width(b.shape[1])
    assert triangle.shape == (len(b), len(b))
    cdef int n_threads = threads_for(nanoseconds(len(b), len(b) / 2, b.shape[1]), allowed_threads)
    job.run(pieces(b.shape[1], job.width), n_threads)


@cython.final
cdef class Inversion(WithTriangle):
    """From its diagonal down, a panel of the inverse needs only the factor's columns from its own on."""

    cdef Py_ssize_t width, n_solved
    cdef cnp.ndarray room

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t start = index * self.width, n = self.triangle.rows - start, i, j
        cdef View rest = part(self.triangle, start, n, start, n)
        cdef View panel = View(row_of(self.room, thread), n, min(self.width, n), 1, n)
        memset(panel.data, 0, n * panel.columns * sizeof(double))
        for j in range(panel.columns):
            panel.data[j * n + j] = 1
        self.substitute(rest, True, panel, thread)
        self.substitute(turned(rest), False, panel, thread)
        if not self.wait_for(&self.n_solved, index, thread):  # until then, earlier panels read these columns
            return
        counter_add(&self.n_solved, 1)
        for j in range(panel.columns):
            for i in range(j, n):
                rest.data[j * rest.across + i] = panel.data[j * n + i]
        for i in range(n):
            for j in range(min(i, panel.columns)):
                rest.data[i * rest.across + j] = panel.data[j * n + i]


def invert(factor, allowed_threads) -> None:
    """Overwrite a lower Cholesky factor in Fortran order with the whole inverse of its matrix."""
    cdef Inversion job = Inversion()
    cdef Py_ssize_t n = len(factor)
    job.triangle, job.width = view(factor), panel_width(n)
    assert by_columns(job.triangle) and factor.shape == (n, n)
    cdef int n_threads = min(threads_for(nanoseconds(n, n / 3, n), allowed_threads), pieces(n, job.width))
    job.room = rooms_for(n_threads, 8 * n * job.width)
    job.run(pieces(n, job.width), n_threads)


@cython.final
cdef class Cholesky(Job):
    """A task finishes one tile of the factor. It takes in the tiles to its left as they come, so no thread idles."""

    cdef View matrix
    cdef bint cleans
    cdef Py_ssize_t side, n_down, first_column, failed
    #: For each row of tiles, how many are finished.
    cdef cnp.ndarray n_done

    cdef View tile(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return part(self.matrix, i * self.side, self.side, j * self.side, self.side)

    cdef bint has(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """Wait for a tile. Returns False if there is no use in going on."""
        cdef bint is_done = self.wait_for(<Py_ssize_t*>self.n_done.data + i, j + 1, thread)
        return is_done and not (counter_read(&self.failed) or self.must_stop(thread))

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t j = self.first_column
        while index >= self.n_down - j:
            index, j = index - (self.n_down - j), j + 1
        self.finish(j + index, j, thread)
        counter_add(<Py_ssize_t*>self.n_done.data + j + index, 1)

    cdef void finish(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        cdef View own = self.tile(i, j), above = self.tile(j, i)
        cdef int lda = leading(own), failed = 0, k
        for k in range(j):
            if not (self.has(i, k, thread) and self.has(j, k, thread)):
                return
            if i == j:
                square(-1, self.tile(j, k), 1, own)
            else:
                multiply(-1, self.tile(i, k), turned(self.tile(j, k)), 1, own)
        for k in range(above.columns if self.cleans else 0):
            memset(above.data + k * above.across, 0, (k if i == j else above.rows) * sizeof(double))
        if i == j:
            dpotrf("L", &own.rows, own.data, &lda, &failed)
            if failed:
                counter_add(&self.failed, j * self.side + failed)
        elif self.has(j, j, thread):
            divide(self.tile(j, j), True, turned(own))


def cholesky(matrix, bint cleans, advance, allowed_threads) -> int:
    """Like LAPACK's, for the lower factor of a matrix in Fortran order, in place. Returns its `info`."""
    cdef Cholesky job = Cholesky()
    cdef Py_ssize_t n = len(matrix), first, stop, n_tasks
    job.matrix, job.cleans, job.side = view(matrix), cleans, min(max(n // 16 // 48 * 48, 96), 384)
    assert by_columns(job.matrix) and matrix.shape == (n, n)
    job.n_down = pieces(n, job.side)
    job.n_done = np.zeros(job.n_down, INTP)
    cdef int n_threads = threads_for(nanoseconds(n, n / 6, n), allowed_threads)
    cdef Py_ssize_t columns_at_once = DEPTH // job.side
    for first in range(0, job.n_down, columns_at_once):
        stop = min(first + columns_at_once, job.n_down)
        job.first_column, n_tasks = first, (stop - first) * (2 * job.n_down - first - stop + 1) // 2
        job.run(n_tasks, n_threads)
        if job.failed or stop == job.n_down:
            break
        advance(1)
    return job.failed
