/* Scalar builtins: bit masks and prefetching. */
#ifndef KCORE_BITS_H
#define KCORE_BITS_H

#include <stdint.h>

static inline int lowest_bit(uint64_t mask) { return __builtin_ctzll(mask); }
static inline int count_bits(uint64_t mask) { return __builtin_popcountll(mask); }
static inline void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }

/* max(x, 0) by clearing the bits of a negative x: compilers turn the plain form into a branch. */
static inline double positive_part(double x) {
    union { double value; int64_t bits; } number = {x};
    number.bits &= ~(number.bits >> 63);
    return number.value;
}

#endif
