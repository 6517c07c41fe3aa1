/* Memory that the process keeps but doesn't need. */
#ifndef KCORE_PAGES_H
#define KCORE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

/* Lets the system reclaim the pages of a large block, until they are next written. Returns whether that worked. */
static inline int offer_pages(void *block, size_t size) {
#ifdef MADV_FREE
    const uintptr_t huge_page = 2 << 20; /* offering part of a huge page would split it */
    uintptr_t start = ((uintptr_t)block + huge_page - 1) & -huge_page, end = ((uintptr_t)block + size) & -huge_page;
    return madvise((void *)start, end - start, MADV_FREE) == 0;
#else
    return 0;
#endif
}

#endif
