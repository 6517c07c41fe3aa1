/* All that the core asks of the operating system: a clock, threads, and pages. kcore/_system.py has the rest. */
#ifndef KCORE_SYSTEM_H
#define KCORE_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

typedef void (*Work)(void *job, int thread);

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

static inline double now(void) { return 1e-3 * GetTickCount64(); }
static inline void yield_processor(void) { SwitchToThread(); }
static inline int discard(void *start, size_t size) { return !!VirtualAlloc(start, size, MEM_RESET, PAGE_READWRITE); }
static inline void run_on_new_threads(Work work, void *job, int count) { work(job, 0); } /* only a fork needs them */

#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}
static inline void yield_processor(void) { sched_yield(); }
#ifdef MADV_FREE
static inline int discard(void *start, size_t size) { return madvise(start, size, MADV_FREE) == 0; }
#else
static inline int discard(void *start, size_t size) { return 0; }
#endif

typedef struct {
    Work work;
    void *job;
    int thread;
    pthread_t id;
} Worker;

static inline void *start_worker(void *argument) {
    Worker *worker = argument;
    worker->work(worker->job, worker->thread);
    return NULL;
}

/* Runs `work` on up to `count` threads, of which the caller is number 0, without OpenMP. */
static inline void run_on_new_threads(Work work, void *job, int count) {
    Worker workers[count];
    pthread_attr_t attributes;
    int n_started = 1;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20); /* macOS would give only 512 KB */
    for (; n_started < count; n_started++) {
        workers[n_started] = (Worker){.work = work, .job = job, .thread = n_started};
        if (pthread_create(&workers[n_started].id, &attributes, start_worker, workers + n_started)) break;
    }
    pthread_attr_destroy(&attributes);
    work(job, 0);
    while (--n_started) pthread_join(workers[n_started].id, NULL);
}

#endif

/* Lets the system reclaim the pages of a large block, until they are next written. Returns whether that worked. */
static inline int offer_pages(void *block, size_t size) {
    const uintptr_t huge_page = 2 << 20; /* offering part of a huge page would split it */
    uintptr_t start = ((uintptr_t)block + huge_page - 1) & -huge_page, end = ((uintptr_t)block + size) & -huge_page;
    return discard((void *)start, end - start);
}

#endif
