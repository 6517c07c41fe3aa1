# The base of the sparse sinks.
#
# A subclass searches: it pushes each row's candidate pairs in the order of their columns, one thread per row.
# Here they are evaluated in batches, and those above the threshold are counted, written to CSR, or multiplied.

cdef enum:
    MAX_BUCKETS = 1024
    FEW_KEYS = 24

cdef enum Mode:
    BOUND     # count each row's candidates, without evaluating them
    COUNT     # count each row's entries
    FILL      # write them
    MULTIPLY  # add their products with a matrix to the result

# Pairs waiting to be evaluated. If the search has already computed one step for them, `known_values` has its values.
cdef struct Batch:
    int64_t rows[PAIR_BATCH]
    int64_t columns[PAIR_BATCH]
    long double known_values[PAIR_BATCH]
    double values[PAIR_BATCH]
    Py_ssize_t count


cdef class RowSink(TileSink):
    cdef Program program
    cdef Mode mode
    cdef double threshold
    cdef bint is_single, has_wide_indices
    cdef Py_ssize_t reused_step, n_factor_columns
    cdef Batch* batches
    cdef int64_t* cursors
    cdef char* data
    cdef char* indices
    cdef Matrix factor, product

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


def compact_runs(cnp.ndarray array, cnp.ndarray starts, cnp.ndarray ends) -> None:
    """Move the runs starts[i]..ends[i] of an array up against each other."""
    cdef const int64_t* first = <int64_t*>starts.data
    cdef const int64_t* last = <int64_t*>ends.data
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array), n_runs = len(ends), run, filled = 0
    with nogil:
        for run in range(n_runs):
            if filled != first[run]:
                memmove(array.data + filled * size, array.data + first[run] * size, (last[run] - first[run]) * size)
            filled += last[run] - first[run]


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
