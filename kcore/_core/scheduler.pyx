"""The one parallel loop: OpenMP threads take numbered tasks until none is left, or Ctrl-C is pressed."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

import os

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "cpu.h" nogil:
    unsigned flush_subnormals()
    void restore_float_mode(unsigned)

cdef extern from "parallel.h" nogil:
    enum:
        HAS_OPENMP
    Py_ssize_t counter_add(Py_ssize_t*, Py_ssize_t)
    Py_ssize_t counter_read(Py_ssize_t*)
    int openmp_threads()
    void openmp_release_threads()

cdef double POLL_SECONDS = 0.05
cdef double NANOSECONDS_WORTH_A_THREAD = 60_000
cdef int latest_team = 1

has_openmp = bool(HAS_OPENMP)


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef class Job:
    """A subclass fills in `task`. A long task asks `must_stop` now and then."""

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t n_tasks, int n_threads) except -1:
        global latest_team
        self.n_tasks, self.n_taken, self.n_finished = n_tasks, 0, 0
        if self.next_poll == 0:
            self.next_poll = now() + POLL_SECONDS
        n_threads = max(1, min(n_threads, n_tasks))
        latest_team = n_threads
        if n_threads == 1:
            with nogil:
                self.work(0)
        else:
            with nogil, parallel(num_threads=n_threads):
                self.work(threadid())
        return self.raise_if_failed()

    cdef int raise_if_failed(self) except -1:
        if self.n_failures:
            error, self.error = self.error, None
            raise error
        return 0

    cdef void work(self, int thread) noexcept nogil:
        cdef unsigned mode = flush_subnormals()
        cdef Py_ssize_t index = counter_add(&self.n_taken, 1)
        while index < self.n_tasks and not self.must_stop(thread):
            self.task(index, thread)
            counter_add(&self.n_finished, 1)
            index = counter_add(&self.n_taken, 1)
        # Only the calling thread hears signals, so it keeps listening until the others are done.
        while thread == 0 and counter_read(&self.n_finished) < self.n_tasks and not self.must_stop(thread):
            sched_yield()
        restore_float_mode(mode)

    cdef bint must_stop(self, int thread) noexcept nogil:
        if thread == 0 and now() > self.next_poll:
            with gil:
                self.poll()
        return counter_read(&self.n_failures) > 0

    cdef void poll(self) noexcept:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.error = error
            counter_add(&self.n_failures, 1)
        self.next_poll = now() + POLL_SECONDS


cdef int threads_for(double nanoseconds, object allowed) except -1:
    """The threads that pay for this much work. Small jobs don't even ask how many are `allowed()`."""
    cdef double worthwhile = nanoseconds / NANOSECONDS_WORTH_A_THREAD
    if worthwhile < 2 or not HAS_OPENMP:
        return 1
    return <int>min(worthwhile, <double>allowed())


def threads_used() -> int:
    """The number of threads of the latest job."""
    return latest_team


def openmp_limit() -> int:
    """OpenMP's own limit, which follows OMP_NUM_THREADS and threadpoolctl."""
    return openmp_threads()


def release_threads() -> None:
    openmp_release_threads()


# A forked child would wait for ever for pool threads that it did not inherit.
os.register_at_fork(before=release_threads)
