# The base class of all work that runs on threads.


cdef class Job:
    cdef Py_ssize_t n_tasks, n_taken, n_finished, n_failures, n_workers
    cdef double next_poll
    cdef bint caller_is_flushing
    cdef unsigned callers_float_mode
    cdef object error

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil
    cdef int run(self, Py_ssize_t n_tasks, int n_threads) except -1
    cdef int raise_if_failed(self) except -1
    cdef void work(self, int thread) noexcept nogil
    cdef bint must_stop(self, int thread) noexcept nogil
    cdef bint wait_for(self, Py_ssize_t* counter, Py_ssize_t count, int thread) noexcept nogil
    cdef void poll(self) noexcept


cdef int threads_for(double nanoseconds, object allowed) except -1


cdef inline Py_ssize_t pieces(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size
