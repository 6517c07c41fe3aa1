/* Moving values between lanes: reading columns as vectors, and summing vectors across. */
#ifndef KCORE_TRANSPOSE_H
#define KCORE_TRANSPOSE_H

#include "vector.h"

/* The columns that are read at a time: as many as fit in 16 bytes. */
enum { COLUMNS = LANES == 1 ? 1 : 16 / sizeof(real) };

#ifdef X86

/* The 16 bytes at `offset` of every COLUMNS-th row. Loads can cross the halves of a vector, where shuffles are slow. */
INLINE vec load_quarters(const real *const *rows, ptrdiff_t offset) {
#define QUARTER(i) _mm_loadu_ps((const float *)(rows[(i) * COLUMNS] + offset))
#if KCORE_VECTOR_BYTES == 64
    __m512 joined = _mm512_broadcast_f32x4(QUARTER(0));
    joined = _mm512_mask_broadcast_f32x4(joined, 0x00F0, QUARTER(1));
    joined = _mm512_mask_broadcast_f32x4(joined, 0x0F00, QUARTER(2));
    return (vec)_mm512_mask_broadcast_f32x4(joined, 0xF000, QUARTER(3));
#elif KCORE_VECTOR_BYTES == 32
    return (vec)_mm256_insertf128_ps(_mm256_castps128_ps256(QUARTER(0)), QUARTER(1), 1);
#else
    return (vec)QUARTER(0);
#endif
}

/* Lane i of columns[c] is rows[i][offset + c]. */
INLINE void load_columns(const real *const *rows, ptrdiff_t offset, vec *columns) {
    vec a = load_quarters(rows, offset), b = load_quarters(rows + 1, offset);
#if KCORE_REAL == 64
    columns[0] = X86(unpacklo)(a, b), columns[1] = X86(unpackhi)(a, b);
#else
    vec c = load_quarters(rows + 2, offset), d = load_quarters(rows + 3, offset);
    vec ab_low = X86(unpacklo)(a, b), ab_high = X86(unpackhi)(a, b);
    vec cd_low = X86(unpacklo)(c, d), cd_high = X86(unpackhi)(c, d);
    columns[0] = X86(shuffle)(ab_low, cd_low, 0x44), columns[1] = X86(shuffle)(ab_low, cd_low, 0xEE);
    columns[2] = X86(shuffle)(ab_high, cd_high, 0x44), columns[3] = X86(shuffle)(ab_high, cd_high, 0xEE);
#endif
}

#else

INLINE void load_columns(const real *const *rows, ptrdiff_t offset, vec *columns) {
    for (int c = 0; c < COLUMNS; c++) {
        real lanes[LANES];
        for (int i = 0; i < LANES; i++) lanes[i] = rows[i][offset + c];
        columns[c] = load(lanes);
    }
}

#endif

#if KCORE_REAL == 80

INLINE vec sum_each(vec *vectors) { return vectors[0]; }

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

/* Lane i is the sum of the lanes of vectors[i]. Each round folds two vectors into one, and overwrites the first. */
INLINE vec sum_each(vec *vectors) {
#pragma GCC unroll 4
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
#pragma GCC unroll 8
        for (int i = 0; i < LANES >> round; i++) {
            vec a = vectors[i], b = vectors[i + (LANES >> round)];
            vectors[i] = SHUFFLE(a, b, ZIP(0)) + SHUFFLE(a, b, ZIP(LANES / 2));
        }
    }
    return vectors[0];
}

#endif
#endif
