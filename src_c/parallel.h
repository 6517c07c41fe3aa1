/* Atomic counters, and the OpenMP calls with stand-ins for a compiler that lacks it. */
#ifndef KCORE_PARALLEL_H
#define KCORE_PARALLEL_H

#include <stddef.h>

static inline ptrdiff_t counter_add(ptrdiff_t *counter, ptrdiff_t step) {
    return __atomic_fetch_add(counter, step, __ATOMIC_ACQ_REL);
}
static inline ptrdiff_t counter_read(ptrdiff_t *counter) { return __atomic_load_n(counter, __ATOMIC_ACQUIRE); }

#ifdef _OPENMP
#include <omp.h>
enum { HAS_OPENMP = 1 };
static inline int openmp_threads(void) { return omp_get_max_threads(); }
static inline void openmp_release_threads(void) {
#ifndef KMP_VERSION_MAJOR /* LLVM's runtime looks after a fork itself, and a child forked while it is paused hangs. */
    omp_pause_resource_all(omp_pause_soft);
#endif
}
#else
enum { HAS_OPENMP = 0 };
static inline int openmp_threads(void) { return 1; }
static inline void openmp_release_threads(void) {}
#endif

#endif
