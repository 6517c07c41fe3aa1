/* Reads a few columns of LANES rows as vectors. */
#ifndef KCORE_TRANSPOSE_H
#define KCORE_TRANSPOSE_H

#include "vector.h"

/* As many as fit 16 bytes. */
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
#endif
