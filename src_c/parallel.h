/* Atomic counters, and the OpenMP calls with stand-ins for a compiler that lacks it. */
#ifndef KCORE_PARALLEL_H
#define KCORE_PARALLEL_H

#include <stddef.h>

static inline ptrdiff_t counter_add(ptrdiff_t *counter, ptrdiff_t step) {
    return __atomic_fetch_add(counter, step, __ATOMIC_ACQ_REL);
}
static inline ptrdiff_t counter_read(ptrdiff_t *counter) { return __atomic_load_n(counter, __ATOMIC_ACQUIRE); }
static inline void counter_write(ptrdiff_t *counter, ptrdiff_t to) { __atomic_store_n(counter, to, __ATOMIC_RELEASE); }
/* Whether this thread was the one that raised the counter from just below `value`. */
static inline int counter_claim(ptrdiff_t *counter, ptrdiff_t value) {
    ptrdiff_t below = value - 1;
    return counter_read(counter) == below &&
           __atomic_compare_exchange_n(counter, &below, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

#ifdef _OPENMP
#include <omp.h>
enum { HAS_OPENMP = 1 };
/* OpenMP's own limit, which follows OMP_NUM_THREADS and threadpoolctl. */
static inline int openmp_limit(void) { return omp_get_max_threads(); }
/* The processors that OMP_PROC_BIND or OMP_PLACES spread the threads over, or 0 without those. */
static inline int bound_processors(void) {
    int in_places = 0, in_all = omp_get_num_procs();
    if (omp_get_proc_bind() == omp_proc_bind_false) return 0;
    for (int place = 0; place < omp_get_num_places(); place++) in_places += omp_get_place_num_procs(place);
    return in_places < in_all ? in_places : in_all;
}
static inline void release_threads(void) { omp_pause_resource_all(omp_pause_soft); }
#if defined(KMP_VERSION_MAJOR)
static inline int runtime_is_llvm(void) { return 1; }
#elif defined(__ELF__) /* conda can put LLVM's runtime under the name of GNU's */
extern int kmp_get_blocktime(void) __attribute__((weak));
static inline int runtime_is_llvm(void) { return kmp_get_blocktime != NULL; }
#else
static inline int runtime_is_llvm(void) { return 0; }
#endif
#else
enum { HAS_OPENMP = 0 };
static inline int openmp_limit(void) { return 1; }
static inline int bound_processors(void) { return 0; }
static inline void release_threads(void) {}
static inline int runtime_is_llvm(void) { return 0; }
#endif

#endif
