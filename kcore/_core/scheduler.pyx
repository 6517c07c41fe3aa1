"""The one parallel loop: OpenMP threads take numbered tasks until none is left, or Ctrl-C is pressed."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid

from kcore._core.counters cimport counter_add, counter_read
from kcore._core.cpu cimport flush_subnormals, restore_float_mode

from kcore._system import POOL_MAY_BE_DEAD, at_fork

cdef extern from "system.h" nogil:
    double now()  # in seconds
    void yield_processor()
    void run_on_new_threads(void (*work)(void*, int) noexcept nogil, void* job, int count)

# Only this module is compiled with OpenMP. In any other, these would be the stand-ins.
cdef extern from "parallel.h" nogil:
    enum:
        HAS_OPENMP
    cpdef int openmp_limit()
    cpdef int bound_processors()
    void release_threads()
    bint runtime_is_llvm()

cdef double nanoseconds_worth_a_thread = 60_000
cdef double poll_seconds = 0.05
cdef bint avoids_pool = POOL_MAY_BE_DEAD
cdef Py_ssize_t latest_team = 1, largest_team = 0, latest_tasks_left = 0

has_openmp, is_llvm = bool(HAS_OPENMP), runtime_is_llvm()


cdef class Job:
    """A subclass fills in `task`. A long task asks `must_stop` now and then."""

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t n_tasks, int n_threads) except -1:
        global latest_team, largest_team, latest_tasks_left
        self.n_tasks, self.n_taken, self.n_finished, self.n_workers = n_tasks, 0, 0, 0
        if self.next_poll == 0:
            self.next_poll = now() + poll_seconds
        n_threads = max(1, min(n_threads, n_tasks))
        if n_threads == 1:
            with nogil:
                self.work(0)
        elif avoids_pool:
            with nogil:
                run_on_new_threads(work_on, <void*>self, n_threads)
        else:
            with nogil, parallel(num_threads=n_threads):
                self.work(threadid())
        latest_team, latest_tasks_left = self.n_workers, n_tasks - self.n_finished
        largest_team = max(largest_team, latest_team)
        return self.raise_if_failed()

    cdef int raise_if_failed(self) except -1:
        if self.n_failures:
            error, self.error = self.error, None
            raise error
        return 0

    cdef void work(self, int thread) noexcept nogil:
        cdef unsigned mode = flush_subnormals()
        cdef Py_ssize_t index = counter_add(&self.n_taken, 1)
        counter_add(&self.n_workers, 1)
        if thread == 0:
            self.caller_is_flushing, self.callers_float_mode = True, mode
        while index < self.n_tasks and not self.must_stop(thread):
            self.task(index, thread)
            counter_add(&self.n_finished, 1)
            index = counter_add(&self.n_taken, 1)
        # Only the calling thread can run signal handlers, so it keeps polling until the others are done.
        if thread == 0:
            self.wait_for(&self.n_finished, self.n_tasks, thread)
            self.caller_is_flushing = False
        restore_float_mode(mode)

    cdef bint must_stop(self, int thread) noexcept nogil:
        if thread == 0 and now() > self.next_poll:
            with gil:
                self.poll()
        return counter_read(&self.n_failures) > 0

    cdef bint wait_for(self, Py_ssize_t* counter, Py_ssize_t count, int thread) noexcept nogil:
        """Wait until a counter reaches `count`. Returns False if the job must stop first.

        Tasks start in order, so one may wait for earlier ones.
        """
        while counter_read(counter) < count:
            if self.must_stop(thread):
                return False
            yield_processor()
        return True

    cdef void poll(self) noexcept:
        """Run the signal handlers. They are the user's code, so they get the caller's floating-point mode."""
        global latest_tasks_left
        latest_tasks_left = self.n_tasks - counter_read(&self.n_finished)
        if self.caller_is_flushing:
            restore_float_mode(self.callers_float_mode)
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.error = error
            counter_add(&self.n_failures, 1)
        if self.caller_is_flushing:
            flush_subnormals()
        self.next_poll = now() + poll_seconds


cdef void work_on(void* job, int thread) noexcept nogil:
    (<Job>job).work(thread)


cdef int threads_for(double nanoseconds, object allowed) except -1:
    """How many threads are worth starting for this much work. A small job doesn't even call `allowed()`."""
    cdef double worthwhile = nanoseconds / nanoseconds_worth_a_thread
    if worthwhile < 2 or not HAS_OPENMP:
        return 1
    return <int>min(worthwhile, <double>allowed())


def threads_used() -> int:
    """The number of threads that ran the latest job."""
    return latest_team


def take_largest_team() -> int:
    """The most threads that ran any one job since this was last called."""
    global largest_team
    largest, largest_team = largest_team, 0
    return largest


def tasks_left() -> int:
    """The tasks that the latest job had not finished when it last ran the signal handlers, or when it stopped."""
    return latest_tasks_left


def set_poll_seconds(double seconds) -> None:
    """The minimum time between two runs of the signal handlers. Tests set 0, so that no clock decides."""
    global poll_seconds
    poll_seconds = seconds


def swap_nanoseconds_worth_a_thread(double nanoseconds) -> float:
    """Set the minimum work for which a thread is started, and return the old value. Tests put small jobs on threads."""
    global nanoseconds_worth_a_thread
    before, nanoseconds_worth_a_thread = nanoseconds_worth_a_thread, nanoseconds
    return before


def _avoid_pool() -> None:
    global avoids_pool
    avoids_pool = True


# A forked child would wait for ever for pool threads that it did not inherit. So would releasing those.
# LLVM's runtime only puts them to sleep on release, and importing scikit-learn turns off its own care for forks.
if is_llvm:
    at_fork(after_in_child=_avoid_pool)
elif not avoids_pool:
    at_fork(before=lambda: release_threads())
