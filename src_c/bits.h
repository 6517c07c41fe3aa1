/* Scalar builtins: bit masks and prefetching. */
#ifndef KCORE_BITS_H
#define KCORE_BITS_H

#include <stdint.h>

static inline int lowest_bit(uint64_t mask) { return __builtin_ctzll(mask); }
static inline int count_bits(uint64_t mask) { return __builtin_popcountll(mask); }
/* prefetch loads into the L2 cache, and prefetch_near into L1. */
static inline void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
static inline void prefetch_near(const void *p) { __builtin_prefetch(p, 0, 3); }

#endif
