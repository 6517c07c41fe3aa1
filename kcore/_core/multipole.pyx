"""The three steps of a multipole product: between points and series, between series, and between near points.

Points and vectors have a row for each axis or vector, in the tree's order. Series are indexed by box, vector and term.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from kcore._core.cpu cimport loops_for
from kcore._core.engine cimport OPERATION, Program
from kcore._core.memory cimport FLOAT64, INT32, INT64, checked, rooms_for, round_up, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport (
    MAX_AXES, MAX_LANES, MAX_ORDER, TILE_UNIT, Loops, Metric, Operands, Products, Series, Tile, Transform,
)

import numpy as np

cnp.import_array()

cdef enum:
    RUNS_PER_TASK = 128
    BATCH = 48  # rows that are translated at a time
    TARGETS_PER_TASK = 384  # few enough for their series to stay in the cache, and enough to reuse each matrix
    NEAR_ROWS = 256  # target points that are gathered at a time
    NEAR_COLUMNS = 192
    GATHERED = NEAR_ROWS + NEAR_COLUMNS
    BAND = 8  # rows of a tile


@cython.final
cdef class Expansion(Job):
    cdef cnp.ndarray points, vectors, series, runs, centers
    cdef Series shape
    cdef Py_ssize_t runs_per_task
    cdef bint is_upward
    cdef const Loops* loops

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Series series = self.shape
        cdef Py_ssize_t run, vector, first, count, box, row
        cdef const int64_t* fields
        cdef double* terms
        for run in range(index * self.runs_per_task, min((index + 1) * self.runs_per_task, self.runs.shape[0])):
            fields = <int64_t*>row_of(self.runs, run)
            first, count, box, row = fields[0], fields[1], fields[2], fields[3]
            series.center, series.points = row_of(self.centers, box), <double*>self.points.data + first
            for vector in range(self.vectors.shape[0]):
                terms = row_of(self.series, row if self.is_upward else box) + vector * self.series.shape[2]
                if self.is_upward:
                    self.loops.add_moments(&series, row_of(self.vectors, vector) + first, count, terms)
                else:
                    self.loops.add_values(&series, terms, count, row_of(self.vectors, vector) + first)


def expand(bint is_upward, points, vectors, series, runs, centers, inverse_radii, degrees, allowed_threads) -> None:
    """Upward, add the moments of the vectors to the series. Downward, add the series' values to the vectors.

    Each row of `runs` has the first of some points, their count, their box, and the row of series for their moments.
    """
    cdef Expansion job = Expansion()
    cdef Py_ssize_t n_terms = len(degrees), n_points = runs[:, 1].sum()
    padded = np.zeros((round_up(n_terms, MAX_LANES), len(points)), INT32)
    padded[:n_terms] = degrees
    assert degrees.max() < MAX_ORDER and series.shape[1:] == (len(vectors), len(padded))
    job.points, job.vectors, job.series = checked(points, FLOAT64), checked(vectors, FLOAT64), checked(series, FLOAT64)
    job.runs, job.centers = checked(runs, INT64), checked(centers, FLOAT64)
    job.is_upward, job.loops = is_upward, loops_for(FLOAT64)
    job.shape = Series(
        len(points), degrees.max() + 1, n_terms, <int32_t*>checked(padded, INT32).data, NULL,
        <double*>checked(inverse_radii, FLOAT64).data, NULL, points.shape[1],
    )
    job.runs_per_task = min(<Py_ssize_t>RUNS_PER_TASK, 1 + 4096 * len(runs) // n_points)
    n_threads = threads_for(len(vectors) * n_points * (5 + 0.1 * n_terms), allowed_threads)
    job.run(pieces(len(runs), job.runs_per_task), n_threads)


@cython.final
cdef class Translations:
    """For each offset, None or the one or two matrices by which a source's series is multiplied."""

    cdef cnp.ndarray memory
    cdef list matrices
    cdef Transform* transforms
    cdef Py_ssize_t count, max_rank, max_depth, max_width

    def __init__(self, factors, Py_ssize_t count):
        """It copies the matrices, so they can come one at a time."""
        cdef cnp.ndarray padded
        self.count, self.matrices = count, []
        self.memory = np.zeros(2 * self.count * sizeof(Transform), np.uint8)
        self.transforms = <Transform*>self.memory.data
        for offset, own in zip(range(count), factors):
            for index, matrix in enumerate(own or ()):
                depth, width = matrix.shape
                padded = rooms_for(1, 8 * depth * round_up(width, MAX_LANES)).view(FLOAT64).reshape(depth, -1)
                padded[:, :width], padded[:, width:] = matrix, 0
                self.matrices.append(padded)
                self.transforms[2 * offset + index] = Transform(<double*>padded.data, depth, width, padded.shape[1])
            if own:
                self.max_rank = max(self.max_rank, self.transforms[2 * offset].stride)
                self.max_depth, self.max_width = max(self.max_depth, len(own[0])), max(self.max_width, width)


@cython.final
cdef class Translating(Job):
    """A task sorts the pairs of some targets by offset, so that those with one matrix make a matrix product."""

    cdef Translations translations
    cdef cnp.ndarray inputs, outputs, rooms
    cdef const int64_t* starts
    cdef const int32_t* sources
    cdef const int32_t* offsets
    cdef Py_ssize_t n_targets, targets_per_task
    cdef const Loops* loops

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.targets_per_task, stop = min(first + self.targets_per_task, self.n_targets)
        cdef Py_ssize_t n_offsets = self.translations.count, target, pair, offset, place = 0, count
        cdef double* halfway = row_of(self.rooms, thread)
        cdef Py_ssize_t* ends = <Py_ssize_t*>(halfway + BATCH * self.translations.max_rank)
        cdef int32_t* pairs = <int32_t*>(ends + n_offsets)
        memset(ends, 0, n_offsets * sizeof(Py_ssize_t))
        for pair in range(self.starts[first], self.starts[stop]):
            ends[self.offsets[pair]] += 1
        for offset in range(n_offsets):
            count, ends[offset] = ends[offset], place
            place += count
        for target in range(first, stop):
            for pair in range(self.starts[target], self.starts[target + 1]):
                place = ends[self.offsets[pair]]
                ends[self.offsets[pair]], pairs[2 * place], pairs[2 * place + 1] = place + 1, self.sources[pair], target
        place = 0
        for offset in range(n_offsets):
            if ends[offset] > place and not self.must_stop(thread):
                self.apply(self.translations.transforms + 2 * offset, pairs + 2 * place, ends[offset] - place, halfway)
            place = ends[offset]

    cdef void apply(
        self, const Transform* transforms, const int32_t* pairs, Py_ssize_t n_pairs, double* halfway
    ) noexcept nogil:
        cdef double* inputs[BATCH]
        cdef double* middles[BATCH]
        cdef double* outputs[BATCH]
        cdef Py_ssize_t n_vectors = self.inputs.shape[1], count = 0, pair, vector
        for pair in range(n_pairs):
            for vector in range(n_vectors):
                inputs[count] = row_of(self.inputs, pairs[2 * pair]) + vector * self.inputs.shape[2]
                outputs[count] = row_of(self.outputs, pairs[2 * pair + 1]) + vector * self.outputs.shape[2]
                middles[count], count = halfway + count * transforms.stride, count + 1
                if count < BATCH and (pair + 1 < n_pairs or vector + 1 < n_vectors):
                    continue
                if transforms[1].entries == NULL:
                    self.loops.transform_rows(transforms, inputs, outputs, count, True)
                else:
                    self.loops.transform_rows(transforms, inputs, middles, count, False)
                    self.loops.transform_rows(transforms + 1, middles, outputs, count, True)
                count = 0


def translate(Translations translations, pairs, inputs, outputs, allowed_threads) -> None:
    """Add to each target's series in `outputs` the translations of its sources' series in `inputs`."""
    cdef Translating job = Translating()
    starts, sources, offsets = pairs
    assert translations.max_depth <= inputs.shape[2] and round_up(translations.max_width, MAX_LANES) <= outputs.shape[2]
    assert inputs.shape[1] == outputs.shape[1] and len(starts) - 1 <= len(outputs)
    cost = 20 + 0.05 * translations.max_rank * (translations.max_depth + translations.max_width)
    cdef int n_threads = threads_for(cost * len(sources) * inputs.shape[1], allowed_threads)
    job.translations, job.inputs, job.outputs = translations, checked(inputs, FLOAT64), checked(outputs, FLOAT64)
    job.starts, job.sources = <int64_t*>checked(starts, INT64).data, <int32_t*>checked(sources, INT32).data
    job.offsets, job.loops, job.n_targets = <int32_t*>checked(offsets, INT32).data, loops_for(FLOAT64), len(starts) - 1
    # A target's terms are added in the order of their offsets, so the size of the tasks doesn't change a bit.
    job.targets_per_task = min(pieces(TARGETS_PER_TASK, inputs.shape[1]), pieces(job.n_targets, 3 * n_threads - 2))
    max_pairs = np.diff(starts[:: job.targets_per_task], append=len(sources)).max()
    job.rooms = rooms_for(n_threads, 8 * (BATCH * translations.max_rank + translations.count + max_pairs))
    job.run(pieces(job.n_targets, job.targets_per_task), n_threads)


# What a thread has gathered: target points, and after NEAR_ROWS places the source points.
cdef struct Gathered:
    double* points
    Products products
    Py_ssize_t n_rows, n_columns
    # The runs of sources that get the transpose's sums: where each lies here, where in the tree, and its length.
    Py_ssize_t n_mirrored
    Py_ssize_t mirrored[NEAR_COLUMNS][3]


@cython.final
cdef class NearSums(Job):
    """A task owns the sums of a run of target points. A value serves both its pairs if the task owns both points."""

    cdef Program profile
    cdef Metric metric
    cdef cnp.ndarray x, y, factors, sums, cuts
    cdef const int64_t* x_firsts
    cdef const int64_t* x_counts
    cdef const int64_t* y_firsts
    cdef const int64_t* y_counts
    cdef const int64_t* starts
    cdef const int32_t* sources
    cdef Py_ssize_t n_targets

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const int64_t* cut = <int64_t*>row_of(self.cuts, index)
        cdef Py_ssize_t low = cut[0], high = cut[2], target = cut[1], n_vectors = self.sums.shape[0], row, stop
        cdef Gathered at
        at.points = <double*>self.profile.scratch(thread)
        cdef double* factors = at.points + MAX_AXES * GATHERED
        at.products = Products(factors, factors + n_vectors * GATHERED, n_vectors, GATHERED, GATHERED)
        while target < self.n_targets and self.x_firsts[target] < high:
            stop = min(self.x_firsts[target] + self.x_counts[target], high)
            if self.starts[target] < self.starts[target + 1]:
                for row from max(self.x_firsts[target], low) <= row < stop by NEAR_ROWS:
                    at.n_rows = min(stop - row, <Py_ssize_t>NEAR_ROWS)
                    if not self.sum_rows(thread, &at, target, row, low, high):
                        return
            target += 1

    cdef inline bint owns(self, Py_ssize_t box, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        return self.x is self.y and low <= self.x_firsts[box] and self.x_firsts[box] + self.x_counts[box] <= high

    cdef bint sum_rows(
        self, int thread, Gathered* at, Py_ssize_t target, Py_ssize_t row, Py_ssize_t low, Py_ssize_t high
    ) noexcept nogil:
        """Returns False if the job must stop."""
        cdef Py_ssize_t pair, source, first, stop, count
        cdef bint owns_target = self.owns(target, low, high), mirrors
        self.gather(at, self.x, owns_target, row, 0, at.n_rows)
        at.n_columns = at.n_mirrored = 0
        for pair in range(self.starts[target], self.starts[target + 1]):
            source = self.sources[pair]
            mirrors = owns_target and source != target and self.owns(source, low, high)
            if mirrors and source > target:
                continue
            first, stop = self.y_firsts[source], self.y_firsts[source] + self.y_counts[source]
            while first < stop:
                count = min(stop - first, NEAR_COLUMNS - at.n_columns)
                self.gather(at, self.y, True, first, NEAR_ROWS + at.n_columns, count)
                if mirrors:
                    at.mirrored[at.n_mirrored][0], at.mirrored[at.n_mirrored][1] = NEAR_ROWS + at.n_columns, first
                    at.mirrored[at.n_mirrored][2], at.n_mirrored = count, at.n_mirrored + 1
                first, at.n_columns = first + count, at.n_columns + count
                if at.n_columns == NEAR_COLUMNS:
                    self.multiply(thread, at)
                    if self.must_stop(thread):
                        return False
        if at.n_columns:
            self.multiply(thread, at)
        self.scatter(at, 0, row, at.n_rows)
        return target % 64 or not self.must_stop(thread)

    cdef inline void gather(
        self, Gathered* at, cnp.ndarray points, bint with_factors, Py_ssize_t first, Py_ssize_t place, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t row, n_bytes = count * sizeof(double)
        cdef double* factors = <double*>at.products.factors + place
        for row in range(self.metric.n_axes):
            memcpy(at.points + row * GATHERED + place, row_of(points, row) + first, n_bytes)
        for row in range(at.products.count):
            if with_factors:
                memcpy(factors + row * GATHERED, row_of(self.factors, row) + first, n_bytes)
            if place == 0:
                memset(<double*>at.products.results + row * GATHERED, 0, n_bytes)

    cdef inline void scatter(self, Gathered* at, Py_ssize_t place, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t vector, i
        cdef const double* results
        cdef double* sums
        for vector in range(at.products.count):
            results, sums = <double*>at.products.results + vector * GATHERED + place, row_of(self.sums, vector) + first
            for i in range(count):
                sums[i] += results[i]

    cdef void multiply(self, int thread, Gathered* at) noexcept nogil:
        """Sum over the gathered sources, and empty their places."""
        cdef const Loops* loops = self.profile.loops
        cdef Py_ssize_t width = round_up(at.n_columns, loops.lanes), row, place
        cdef Tile tile
        for place in range(NEAR_ROWS + at.n_columns, NEAR_ROWS + width):  # copies of a source, with no weight
            for row in range(self.metric.n_axes):
                at.points[row * GATHERED + place] = at.points[row * GATHERED + NEAR_ROWS]
            for row in range(at.products.count):
                (<double*>at.products.factors)[row * GATHERED + place] = 0
        if at.n_mirrored:
            for row in range(at.products.count):
                memset(<double*>at.products.results + row * GATHERED + NEAR_ROWS, 0, width * sizeof(double))
        for row from 0 <= row < at.n_rows by BAND:
            tile = Tile(row, min(at.n_rows - row, <Py_ssize_t>BAND), NEAR_ROWS, width, width)
            self.evaluate(thread, at.points, &tile)
            loops.multiply_tile(self.profile.output(thread, 0), &tile, &at.products, at.n_mirrored > 0)
        for row in range(at.n_mirrored):
            self.scatter(at, at.mirrored[row][0], at.mirrored[row][1], at.mirrored[row][2])
        at.n_columns = at.n_mirrored = 0

    cdef inline void evaluate(self, int thread, const double* points, const Tile* tile) noexcept nogil:
        cdef const Loops* loops = self.profile.loops
        cdef Py_ssize_t count = tile.n_rows * tile.stride, padded = round_up(count, loops.panel_width), index
        cdef Operands operands
        for index in range(self.profile.n_instructions):
            operands = self.profile.operands(thread, self.profile.code + index, 1, padded)
            if self.profile.code[index].kind == OPERATION:
                loops.map(&self.profile.code[index].operation, &operands)
            else:
                loops.squared_distances(&self.metric, points, GATHERED, tile, <double*>operands.out)
                memset(<double*>operands.out + count, 0, (padded - count) * sizeof(double))


def add_near_sums(
    Program profile, scales, bint divides, x, y, targets, boxes, pairs, cuts, factors, sums, double work
) -> None:
    """Add to `sums` the products over some pairs of `targets` and other `boxes`, whose points are in x and y.

    The profile's only source stands for the squared distance. Each row of `cuts` has a task's first point, the first
    target that may hold it, and the point at which the task stops.
    """
    cdef NearSums job = NearSums()
    cdef int n_threads = profile.threads(work * (1 + profile.cost_per_pair))
    assert profile.dtype == FLOAT64 and len(x) == len(y) == len(scales) <= MAX_AXES and len(factors) == len(sums)
    job.profile, job.metric.n_axes, job.metric.divides = profile, len(scales), divides
    for axis, scale in enumerate(scales):
        job.metric.scales[axis] = scale
    job.x, job.y, job.cuts = checked(x, FLOAT64), checked(y, FLOAT64), checked(cuts, INT64)
    job.factors, job.sums, job.n_targets = checked(factors, FLOAT64), checked(sums, FLOAT64), len(targets.firsts)
    job.x_firsts = <int64_t*>checked(targets.firsts, INT64).data
    job.x_counts = <int64_t*>checked(targets.counts, INT64).data
    job.y_firsts = <int64_t*>checked(boxes.firsts, INT64).data
    job.y_counts = <int64_t*>checked(boxes.counts, INT64).data
    job.starts, job.sources = <int64_t*>checked(pairs[0], INT64).data, <int32_t*>checked(pairs[1], INT32).data
    scratch_bytes = 8 * GATHERED * (MAX_AXES + 2 * len(sums))
    profile.make_workspaces(n_threads, round_up(BAND * NEAR_COLUMNS, TILE_UNIT), scratch_bytes)
    job.run(len(cuts), n_threads)
