# Memory is slow, and takes only a few requests at a time: spread over the arithmetic, they cost nothing.

cdef inline void fetch_line(Lookahead* ahead) noexcept nogil:
    if ahead.line < ahead.run_end:
        prefetch(ahead.line)
        ahead.line += 64
    elif ahead.runs_left > 0:
        next_run(ahead)


cdef inline void next_run(Lookahead* ahead) noexcept nogil:
    prefetch(ahead.run_end - 1)
    ahead.runs_left -= 1
    ahead.run_end += ahead.gap
    if ahead.runs_left == 0 and ahead.mirror != NULL:
        ahead.run_end, ahead.runs_left, ahead.mirror = ahead.mirror + ahead.run_bytes, ahead.n_runs, NULL
    ahead.line = ahead.run_end - (ahead.run_bytes if ahead.runs_left > 0 else 0)
