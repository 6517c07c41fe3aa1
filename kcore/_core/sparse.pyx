"""The base of the sparse sinks, and the two that need no tree."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from kcore._core.counters cimport counter_add
from kcore._core.cpu cimport lowest_bit, prefetch
from kcore._core.engine cimport PAIR_BATCH, Program, TileSink
from kcore._core.memory cimport FLOAT64, INT32, INT64, as_matrix, checked, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport MAX_TILE, Matrix, Tile

import numpy as np

cnp.import_array()

cdef enum:
    MAX_BUCKETS = 1024
    FEW_KEYS = 24
    ROWS_PER_TASK = 64

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # for Fibonacci hashing

cdef struct Entry:
    int64_t row, column
    double value

cdef struct ColumnRuns:
    const int32_t* columns
    const int64_t* starts
    const int64_t* ends
    # If the runs come from one feature, its values in X, and in Y in the order of `columns`. Otherwise x is NULL.
    const double* x
    const double* y
    double inverse_length_scale

# One thread's work space. A key has a candidate's column in its high half, and its place in `closeness` in the low.
cdef struct Candidates:
    uint64_t* keys
    double* closeness
    int32_t* places  # a hash table of the columns met in this row; -1 where it is empty


cdef class RowSink(TileSink):
    """A subclass searches: it pushes each row's candidate pairs in the order of their columns, one thread per row.

    Here they are evaluated in batches, and those above the threshold are counted, written to CSR, or multiplied.
    """

    cdef int start(self, Program program, object dtype, double threshold, int n_threads) except -1:
        cdef int thread
        self.program, self.threshold, self.n_threads = program, threshold, n_threads
        self.is_single, self.reused_step = dtype == np.float32, -1
        self.batches = <Batch*>program.allocate(n_threads * sizeof(Batch))
        for thread in range(n_threads):
            self.batches[thread].count = 0
        return 0

    cdef int search(self) except -1:
        raise NotImplementedError

    cdef int raise_if_failed(self) except -1:
        Job.raise_if_failed(self)
        return self.program.refuse_lost_range()

    def count(self, bint exactly):
        """Each row's number of entries. Without `exactly`, it is an upper bound that is quicker to get."""
        cdef cnp.ndarray counts = np.zeros(self.program.n_rows, np.int64)
        self.mode, self.cursors = COUNT if exactly else BOUND, <int64_t*>counts.data
        self.search()
        return counts

    def fill(self, cnp.ndarray cursors, cnp.ndarray data, cnp.ndarray indices) -> bool:
        """Write each row from its cursor on, and advance the cursor. Returns whether all values are finite."""
        self.mode, self.cursors, self.data, self.indices = FILL, <int64_t*>cursors.data, data.data, indices.data
        self.has_wide_indices = cnp.PyArray_ITEMSIZE(indices) == 8
        self.search()
        return not self.overflowed

    def multiply(self, cnp.ndarray factor, cnp.ndarray product) -> bool:
        """product += K @ factor, both in float64. Returns whether all of K is finite."""
        self.mode, self.factor, self.product = MULTIPLY, as_matrix(factor), as_matrix(product)
        self.n_factor_columns = factor.shape[1]
        self.search()
        return not self.overflowed

    cdef void push_marked(
        self, int thread, int64_t row, const int64_t* columns, int64_t first_column, const uint64_t* masks,
        Py_ssize_t count, const char* known_values,
    ) noexcept nogil:
        """Push the columns whose bit is set. They are listed in `columns`, or if NULL run from `first_column`."""
        cdef Batch* batch = self.batches + thread
        cdef Py_ssize_t word, place, size = self.program.loops.real_size, filled = batch.count
        cdef uint64_t mask
        for word from 0 <= word < count by 64:
            if filled + 64 > PAIR_BATCH:
                batch.count, filled = filled, 0
                self.flush(thread)
            mask = masks[word // 64]
            while mask:
                place = word + lowest_bit(mask)
                mask &= mask - 1
                batch.rows[filled] = row
                batch.columns[filled] = first_column + place if columns == NULL else columns[place]
                if size == 8:
                    memcpy(<char*>batch.known_values + 8 * filled, known_values + 8 * place, 8)
                elif size == 4:
                    memcpy(<char*>batch.known_values + 4 * filled, known_values + 4 * place, 4)
                else:
                    memcpy(<char*>batch.known_values + size * filled, known_values + size * place, size)
                filled += 1
        batch.count = filled

    cdef void flush(self, int thread) noexcept nogil:
        cdef Batch* batch = self.batches + thread
        if batch.count:
            self.round_values(batch, self.evaluate(thread, batch))
            self.consume(batch)
            batch.count = 0

    cdef const void* evaluate(self, int thread, const Batch* batch) noexcept nogil:
        self.program.run_pairs(thread, batch.rows, batch.columns, batch.count, self.reused_step, batch.known_values)
        return self.program.output(thread, 0)

    cdef void round_values(self, Batch* batch, const void* values) noexcept nogil:
        """Set the batch's values to what the result's dtype will hold, so that no zero gets stored."""
        cdef Tile run = Tile(0, 1, 0, batch.count, batch.count)
        cdef Matrix rounded = Matrix(&batch.values[0], 0, 1, False)
        cdef Py_ssize_t pair
        if not self.program.loops.write_tile(values, &run, &rounded):
            self.overflowed = True
        if self.is_single and self.program.loops.real_size > 4:
            for pair in range(batch.count):
                batch.values[pair] = <float>batch.values[pair]
                if not isfinite(batch.values[pair]):
                    self.overflowed = True

    cdef void consume(self, const Batch* batch) noexcept nogil:
        cdef Py_ssize_t pair = 0, count = batch.count, k
        cdef double threshold = self.threshold, total
        cdef bint writes = self.mode == FILL, is_single = self.is_single, is_wide = self.has_wide_indices
        cdef char* data = self.data
        cdef char* indices = self.indices
        cdef int64_t row, cursor
        if self.mode == MULTIPLY:
            for k in range(self.n_factor_columns):
                pair = 0
                while pair < count:
                    row = batch.rows[pair]
                    cursor = row * self.product.row_stride + k * self.product.column_stride
                    total = (<double*>self.product.values)[cursor]
                    while pair < count and batch.rows[pair] == row:
                        total += batch.values[pair] * (<double*>self.factor.values)[
                            batch.columns[pair] * self.factor.row_stride + k * self.factor.column_stride
                        ]
                        pair += 1
                    (<double*>self.product.values)[cursor] = total
            return
        while pair < count:
            row = batch.rows[pair]
            cursor = self.cursors[row]
            while pair < count and batch.rows[pair] == row:
                if not fabs(batch.values[pair]) <= threshold:
                    if writes:
                        if is_single:
                            (<float*>data)[cursor] = <float>batch.values[pair]
                        else:
                            (<double*>data)[cursor] = batch.values[pair]
                        if is_wide:
                            (<int64_t*>indices)[cursor] = batch.columns[pair]
                        else:
                            (<int32_t*>indices)[cursor] = <int32_t>batch.columns[pair]
                    cursor += 1
                pair += 1
            self.cursors[row] = cursor


@cython.final
cdef class Scan(RowSink):
    """Looks at every pair, a tile at a time.

    Counting remembers up to `memory` entries. If that is all of them, filling computes nothing again.
    The tiles run `tiled`, which is either the whole program or its only leaf, step `reused_step`. In the second case,
    the rest of the program runs only on the pairs in the support: those where the leaf is at most `limit` for a ball,
    or above `limit` for a box.
    """

    cdef double limit
    cdef bint is_box
    cdef Entry* remembered
    cdef Py_ssize_t n_remembered, memory
    cdef Py_ssize_t* mirrored_counts

    def __init__(
        self, Program program, dtype, double threshold, Py_ssize_t memory, Program tiled, double limit, bint is_box,
        Py_ssize_t reused_step,
    ):
        self.start_tiles(tiled, 1)
        self.start(program, dtype, threshold, self.n_threads)
        self.limit, self.is_box, self.reused_step = limit, is_box, reused_step
        if tiled is not program:
            program.start_pairs(self.n_threads)
        self.memory = min(memory, program.n_rows * program.n_columns)
        self.remembered = <Entry*>program.allocate(self.memory * sizeof(Entry))

    def count(self, bint exactly):
        cdef cnp.ndarray mirrored = np.zeros(self.program.n_rows, np.intp)
        self.mirrored_counts = <Py_ssize_t*>mirrored.data
        return RowSink.count(self, True) + mirrored

    def fill(self, cnp.ndarray cursors, cnp.ndarray data, cnp.ndarray indices) -> bool:
        cdef cnp.ndarray starts = cursors.copy()
        finite = RowSink.fill(self, cursors, data, indices)
        if self.tiled.symmetric:
            with nogil:
                self.mirror(<int64_t*>starts.data)
            self.raise_if_failed()
        return finite

    cdef int search(self) except -1:
        cdef Batch* batch = self.batches
        cdef Entry* entry
        cdef Py_ssize_t start, pair
        if self.mode == COUNT or self.n_remembered > self.memory:
            return self.run(self.n_stripes(), self.n_threads)
        with nogil:
            for start from 0 <= start < self.n_remembered by PAIR_BATCH:
                batch.count = min(PAIR_BATCH, self.n_remembered - start)
                for pair in range(batch.count):
                    entry = self.remembered + start + pair
                    batch.rows[pair], batch.columns[pair], batch.values[pair] = entry.row, entry.column, entry.value
                RowSink.consume(self, batch)
        return 0

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef bint is_final = self.tiled is self.program
        cdef double high = self.threshold if is_final else self.limit, low = -high if is_final else -1
        cdef uint64_t masks[MAX_TILE >> 6]
        cdef const char* values
        cdef Py_ssize_t row, count
        for row in range(tile.n_rows):
            values = <char*>self.tiled.output(thread, 0) + row * tile.stride * self.tiled.loops.real_size
            count = row + 1 if self.tiled.symmetric and tile.row == tile.column else tile.n_columns
            if self.tiled.loops.mark(values, count, low, high, is_final or self.is_box, masks):
                self.push_marked(thread, tile.row + row, NULL, tile.column, masks, count, values)

    cdef void finish(self, int thread) noexcept nogil:
        self.flush(thread)

    cdef const void* evaluate(self, int thread, const Batch* batch) noexcept nogil:
        if self.tiled is self.program:
            return batch.known_values
        return RowSink.evaluate(self, thread, batch)

    cdef void consume(self, const Batch* batch) noexcept nogil:
        cdef Py_ssize_t first, pair
        RowSink.consume(self, batch)
        if self.mode != COUNT:
            return
        first = counter_add(&self.n_remembered, batch.count)
        for pair in range(min(batch.count, self.memory - first)):
            self.remembered[first + pair] = Entry(batch.rows[pair], batch.columns[pair], batch.values[pair])
        if self.tiled.symmetric:
            for pair in range(batch.count):
                if batch.columns[pair] != batch.rows[pair] and not fabs(batch.values[pair]) <= self.threshold:
                    counter_add(self.mirrored_counts + batch.columns[pair], 1)

    cdef void mirror(self, const int64_t* starts) noexcept nogil:
        """Append each entry left of the diagonal to its column's row. Going down the rows keeps those sorted."""
        cdef int64_t row, column, entry, place
        for row in range(self.program.n_rows):
            if self.must_stop(0):
                return
            for entry in range(starts[row], self.cursors[row]):
                column = (<int64_t*>self.indices)[entry] if self.has_wide_indices else (<int32_t*>self.indices)[entry]
                if column != row:
                    place = self.cursors[column]
                    self.cursors[column] += 1
                    if self.has_wide_indices:
                        (<int64_t*>self.indices)[place] = row
                    else:
                        (<int32_t*>self.indices)[place] = <int32_t>row
                    if self.is_single:
                        (<float*>self.data)[place] = (<float*>self.data)[entry]
                    else:
                        (<double*>self.data)[place] = (<double*>self.data)[entry]


@cython.final
cdef class Merge(RowSink):
    """Searches a union of supports. For each of `sources`, row i's candidates are columns[starts[i]:ends[i]].

    If instruction `reused_step` is a CAPPED leaf, and the sources are its features, it is summed from their runs,
    since every other feature adds exactly 1. That saves fetching each candidate's row from memory.
    """

    cdef ColumnRuns* sources
    cdef Py_ssize_t n_sources
    cdef const int64_t* n_candidates  # for each row, with repeats
    cdef Candidates* candidates

    def __init__(
        self, Program program, dtype, double threshold, list sources, cnp.ndarray n_candidates, Py_ssize_t reused_step
    ):
        cdef int n_threads = program.threads(n_candidates.sum() * (20 + program.cost_per_point)), thread
        cdef Py_ssize_t most = min(n_candidates.max(), program.n_columns)
        cdef ColumnRuns* runs
        cdef const int32_t* columns
        self.start(program, dtype, threshold, n_threads)
        program.start_pairs(n_threads)
        self.n_candidates = <int64_t*>program.keep(n_candidates, INT64)
        self.n_sources, self.reused_step = len(sources), reused_step
        self.sources = runs = <ColumnRuns*>program.allocate(self.n_sources * sizeof(ColumnRuns))
        # One large array can use huge pages. The runs are read in no order, so each small page would cost a miss.
        joined = np.concatenate([source.columns for source in sources] or [[]], dtype=np.int32, casting="unsafe")
        columns = <int32_t*>program.keep(joined, INT32)
        for source in sources:
            runs.columns, runs.x = columns, NULL
            runs.starts = <int64_t*>program.keep(source.starts, INT64)
            runs.ends = <int64_t*>program.keep(source.ends, INT64)
            if reused_step >= 0:
                runs.x = <double*>program.keep(source.x, FLOAT64)
                runs.y, runs.inverse_length_scale = <double*>program.keep(source.y, FLOAT64), source.scale
            columns, runs = columns + len(source.columns), runs + 1

        self.candidates = <Candidates*>program.allocate(n_threads * sizeof(Candidates))
        for thread in range(n_threads):
            self.candidates[thread].keys = <uint64_t*>program.allocate(2 * most * sizeof(uint64_t))
            self.candidates[thread].closeness = <double*>program.allocate(most * sizeof(double))
            self.candidates[thread].places = <int32_t*>program.allocate(sizeof(int32_t) << self.table_bits(most))

    cdef int table_bits(self, Py_ssize_t n_candidates) noexcept nogil:
        """The table is mostly empty, since a collision costs a mispredicted branch. At its largest it has none."""
        cdef int bits = 4
        while <Py_ssize_t>1 << bits < min(16 * n_candidates, self.program.n_columns):
            bits += 1
        return bits

    cdef int search(self) except -1:
        return self.run(pieces(self.program.n_rows, ROWS_PER_TASK), self.n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Candidates found = self.candidates[thread]
        cdef Py_ssize_t row, count
        for row in range(index * ROWS_PER_TASK, min((index + 1) * ROWS_PER_TASK, self.program.n_rows)):
            self.fetch_runs(min(row + 2, self.program.n_rows - 1))
            count = self.collect(row, found)
            if self.mode == BOUND:
                self.cursors[row] = count
            else:
                sort_keys(found.keys, found.keys + count, count)
                self.push(thread, row, found, count)
            if count * self.program.cost_per_pair > 1000 and self.must_stop(thread):
                return
        self.flush(thread)

    cdef void fetch_runs(self, Py_ssize_t row) noexcept nogil:
        cdef const ColumnRuns* runs
        cdef Py_ssize_t source
        for source in range(self.n_sources):
            runs = self.sources + source
            prefetch(runs.columns + runs.starts[row])
            prefetch(runs.columns + runs.ends[row])
            if runs.x != NULL and self.mode != BOUND:
                prefetch(runs.y + runs.starts[row])
                prefetch(runs.y + runs.ends[row])

    cdef Py_ssize_t collect(self, Py_ssize_t row, Candidates found) noexcept nogil:
        """List the row's candidates, each once."""
        cdef Py_ssize_t count = 0, source, entry
        cdef bint sums = self.reused_step >= 0 and self.mode != BOUND
        cdef int32_t column, place
        cdef ColumnRuns runs
        cdef int bits = self.table_bits(self.n_candidates[row])
        cdef uint64_t last = (<uint64_t>1 << bits) - 1, slot
        cdef uint64_t factor = <uint64_t>1 << (64 - bits) if last + 1 >= <uint64_t>self.program.n_columns else GOLDEN
        memset(found.places, -1, sizeof(int32_t) << bits)
        for source in range(self.n_sources):
            runs = self.sources[source]
            for entry in range(runs.starts[row], runs.ends[row]):
                column = runs.columns[entry]
                slot = column * factor >> (64 - bits)
                while found.places[slot] >= 0 and found.keys[found.places[slot]] >> 32 != <uint64_t>column:
                    slot = (slot + 1) & last
                place = found.places[slot]
                if place < 0:
                    place = found.places[slot] = <int32_t>count
                    found.keys[count], found.closeness[count] = <uint64_t>column << 32 | count, 0
                    count += 1
                if sums:
                    found.closeness[place] += max(0, 1 - runs.inverse_length_scale * fabs(runs.x[row] - runs.y[entry]))
        return count

    cdef void push(self, int thread, Py_ssize_t row, Candidates found, Py_ssize_t count) noexcept nogil:
        cdef Batch* batch = self.batches + thread
        cdef bint is_single = self.program.loops.real_size == sizeof(float)
        cdef Py_ssize_t entry
        cdef double total
        for entry in range(count):
            batch.rows[batch.count], batch.columns[batch.count] = row, found.keys[entry] >> 32
            total = self.n_sources - found.closeness[found.keys[entry] & 0xFFFFFFFFU]
            if is_single:
                (<float*>batch.known_values)[batch.count] = <float>total
            else:
                (<double*>batch.known_values)[batch.count] = total
            batch.count += 1
            if batch.count == PAIR_BATCH:
                self.flush(thread)


def runs_within(cnp.ndarray x, cnp.ndarray x_order, cnp.ndarray y, double radius):
    """For each x[i], the start and end of the run of y that lies within the radius.

    x and y are sorted, in float64. The bounds for x[i] are stored at position x_order[i].
    """
    cdef cnp.ndarray bounds = np.empty((2, len(x)), np.int64)
    cdef Py_ssize_t n = len(x), m = len(y), i, start = 0, end = 0
    cdef const double* queries = <double*>x.data
    cdef const double* values = <double*>y.data
    cdef const int64_t* rows = <int64_t*>x_order.data
    cdef int64_t* out = <int64_t*>bounds.data
    with nogil:
        for i in range(n):
            while start < m and values[start] < queries[i] - radius:
                start += 1
            while end < m and values[end] <= queries[i] + radius:
                end += 1
            out[rows[i]], out[n + rows[i]] = start, end
    return bounds


@cython.final
cdef class Compaction(Job):
    """A task moves some runs. What would land on an earlier task's runs is set aside, until all tasks are done."""

    cdef cnp.ndarray array, starts, ends, firsts, targets, aside

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const int64_t* starts = <int64_t*>self.starts.data
        cdef const int64_t* firsts = <int64_t*>self.firsts.data
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(self.array), origin = (<int64_t*>self.targets.data)[index]
        cdef Py_ssize_t filled = origin, run, count, early
        cdef const char* source
        for run in range(firsts[index], firsts[index + 1]):
            source, count = self.array.data + starts[run] * size, (<int64_t*>self.ends.data)[run] - starts[run]
            early = min(count, max(0, starts[firsts[index]] - filled))
            if early:
                memcpy(<char*>row_of(self.aside, index) + (filled - origin) * size, source, early * size)
            if filled != starts[run]:
                memmove(self.array.data + (filled + early) * size, source + early * size, (count - early) * size)
            filled += count


def compact_runs(array, starts, ends, new_starts, allowed_threads) -> None:
    """Move the runs starts[i]..ends[i] of an array up against each other, so that they begin at `new_starts`."""
    cdef Compaction job = Compaction()
    cdef int n_threads = threads_for(0.04 * array.nbytes, allowed_threads)
    n_dropped = int(starts[len(ends)] - new_starts[len(ends)])
    n_tasks = max(1, min(4 * n_threads, len(array) // (100 * n_dropped + 1)))  # so that little is set aside
    job.array, job.starts, job.ends = array, checked(starts, INT64), checked(ends, INT64)
    job.firsts = np.arange(n_tasks + 1, dtype=INT64) * len(ends) // n_tasks
    job.targets, job.aside = new_starts[job.firsts], np.empty((n_tasks, n_dropped * (n_tasks > 1)), array.dtype)
    job.run(n_tasks, n_threads)
    for task in range(1, n_tasks):
        start, stop = job.targets[task], min(job.targets[task + 1], starts[job.firsts[task]])
        array[start:stop] = job.aside[task, : stop - start]


cdef void sort_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    """Sort distinct keys: spread them over buckets, which leaves each near its place, and finish by insertion."""
    cdef Py_ssize_t i, place
    cdef uint64_t key
    if count > FEW_KEYS:
        spread_keys(keys, spare, count)
    for i in range(1, count):
        key, place = keys[i], i
        while place > 0 and keys[place - 1] > key:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key


cdef void spread_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t ends[MAX_BUCKETS]
    cdef Py_ssize_t i, n_buckets, bucket, total = 0, fullest = 0
    cdef uint64_t low = keys[0], high = keys[0]
    cdef int shift = 0
    for i in range(count):
        low, high = min(low, keys[i]), max(high, keys[i])
    while (high - low) >> shift >= <uint64_t>min(2 * count, MAX_BUCKETS):
        shift += 1
    n_buckets = <Py_ssize_t>((high - low) >> shift) + 1
    memset(ends, 0, n_buckets * sizeof(Py_ssize_t))
    for i in range(count):
        ends[(keys[i] - low) >> shift] += 1
    for bucket in range(n_buckets):
        fullest = max(fullest, ends[bucket])
        total, ends[bucket] = total + ends[bucket], total
    for i in range(count):
        bucket = (keys[i] - low) >> shift
        spare[ends[bucket]] = keys[i]
        ends[bucket] += 1
    memcpy(keys, spare, count * sizeof(uint64_t))
    if fullest <= FEW_KEYS:
        return
    total = 0
    for bucket in range(n_buckets):
        if ends[bucket] - total > FEW_KEYS:
            spread_keys(keys + total, spare, ends[bucket] - total)
        total = ends[bucket]
