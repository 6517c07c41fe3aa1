cdef class Job:
    cdef Py_ssize_t n_tasks, n_taken, n_finished, n_failures
    cdef double next_poll
    cdef bint caller_is_flushing
    cdef unsigned callers_float_mode
    cdef object error

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil
    cdef int run(self, Py_ssize_t n_tasks, int n_threads) except -1
    cdef bint must_stop(self, int thread) noexcept nogil
    cdef int raise_if_failed(self) except -1
    cdef void work(self, int thread) noexcept nogil
    cdef void poll(self) noexcept


cdef int threads_for(double nanoseconds, object allowed) except -1
