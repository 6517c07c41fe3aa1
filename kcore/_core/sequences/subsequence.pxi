# The job that runs the subsequence programme on a list of pairs.

cdef Py_ssize_t STEPS_BETWEEN_POLLS = 1 << 18

max_length = MAX_LENGTH


cdef class SubsequenceJob(Job):
    """Runs the subsequence programme on a list of pairs. Each task computes one pair per lane."""

    cdef const SubsequenceLoop* loop
    cdef cnp.ndarray codes, starts, left, right
    cdef int length
    cdef double decay
    cdef char* workspaces
    cdef char* out
    cdef Py_ssize_t workspace_bytes, real_size

    cdef Tokens sequence(self, cnp.ndarray side, Py_ssize_t pair) noexcept nogil:
        cdef const int64_t* bounds = <int64_t*>self.starts.data + (<int64_t*>side.data)[pair]
        return Tokens(<int32_t*>self.codes.data + bounds[0], bounds[1] - bounds[0])

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.loop.lanes, count = min(self.loop.lanes, self.left.shape[0] - first)
        cdef Py_ssize_t lane, pair, row = 0, n_rows = 0, step
        cdef Tokens a, b
        cdef SequencePairs batch
        batch.length, batch.decay, batch.n_columns = self.length, self.decay, 0
        batch.scratch = self.workspaces + thread * self.workspace_bytes
        for lane in range(self.loop.lanes):
            pair = first + min(lane, count - 1)
            a, b = self.sequence(self.left, pair), self.sequence(self.right, pair)
            # Only one row is kept, so the shorter sequence goes across.
            batch.down[lane] = b if a.count < b.count else a
            batch.across[lane] = a if a.count < b.count else b
            n_rows = max(n_rows, batch.down[lane].count)
            batch.n_columns = max(batch.n_columns, batch.across[lane].count)

        self.loop.start(&batch)
        step = 1 + STEPS_BETWEEN_POLLS // ((batch.n_columns + 1) * self.length)
        while row < n_rows and not self.must_stop(thread):
            self.loop.add_rows(&batch, row, min(row + step, n_rows))
            row += step
        memcpy(self.out + first * self.real_size, batch.scratch, count * self.real_size)


def gap_weighted_counts(codes, starts, left, right, int length, double decay, dtype, allowed_threads):
    """For each p, the sum of decay^gaps over the common subsequences of sequences left[p] and right[p].

    Sequence i is codes[starts[i]:starts[i + 1]]. Adjacent pairs run side by side, so they should be of similar size.
    """
    cdef SubsequenceJob job = SubsequenceJob()
    cdef cnp.ndarray out = np.empty(len(left), dtype), workspace
    cdef Py_ssize_t n_tasks, n_vectors
    cdef int n_threads
    job.loop = <const SubsequenceLoop*>PyCapsule_GetPointer(selected_loops[out.dtype.char].subsequence_table, NULL)
    job.codes, job.starts = checked(codes, INT32), checked(starts, INT64)
    job.left, job.right = checked(left, INT64), checked(right, INT64)
    job.length, job.decay, job.out, job.real_size = length, decay, out.data, out.itemsize

    sizes = np.diff(starts)
    left_sizes, right_sizes = sizes[left], sizes[right]
    n_tasks = pieces(len(left), job.loop.lanes)
    nanoseconds = length * np.multiply(left_sizes, right_sizes, dtype=float).sum() / job.loop.lanes
    n_threads = min(n_tasks, threads_for(nanoseconds, allowed_threads))
    n_vectors = 1 + length * np.minimum(left_sizes, right_sizes).max(initial=0)
    job.workspace_bytes = (n_vectors * job.loop.lanes * job.real_size // CACHE_LINE + 1) * CACHE_LINE
    workspace = np.empty(n_threads * job.workspace_bytes + CACHE_LINE, np.uint8)
    job.workspaces = aligned(workspace)
    job.run(n_tasks, n_threads)
    return out
