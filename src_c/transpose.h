/* Transposes a square of LANES vectors in registers. */
#ifndef KCORE_TRANSPOSE_H
#define KCORE_TRANSPOSE_H

#include "vector.h"

#if KCORE_REAL == 80

INLINE void transpose(vec *square) { (void)square; }

#else

/* The indices that interleave two vectors, from lane i of each on. */
#define ZIP_2(i) i, LANES + i
#define ZIP_4(i) ZIP_2(i), ZIP_2(i + 1)
#define ZIP_8(i) ZIP_4(i), ZIP_4(i + 2)
#define ZIP_16(i) ZIP_8(i), ZIP_8(i + 4)

#if KCORE_VECTOR_BYTES * 8 / KCORE_REAL == 2
#define ZIP ZIP_2
#elif KCORE_VECTOR_BYTES * 8 / KCORE_REAL == 4
#define ZIP ZIP_4
#elif KCORE_VECTOR_BYTES * 8 / KCORE_REAL == 8
#define ZIP ZIP_8
#else
#define ZIP ZIP_16
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif

/* Each round interleaves the two halves of the square, which rotates the bits of a cell's index by one. */
INLINE void transpose(vec *square) {
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(square[i], square[i + LANES / 2], ZIP(0));
            zipped[2 * i + 1] = SHUFFLE(square[i], square[i + LANES / 2], ZIP(LANES / 2));
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) square[i] = zipped[i];
    }
}

#endif
#endif
