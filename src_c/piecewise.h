/* A function of t >= 0 as a piecewise polynomial. kcore/_graph/piecewise.py builds the table, and describes it. */
#ifndef KCORE_PIECEWISE_H
#define KCORE_PIECEWISE_H

#include <string.h>

#include "transpose.h"

/* The bits of t below CELL_SHIFT say where in its cell it lies. Each split takes SPLIT_BITS more of them. */
enum { COEFFICIENTS = 8, SPLIT_BITS = 4, CELL_SHIFT = 52 - SPLIT_BITS };
#define WITHIN_CELL ((UINT64_C(1) << CELL_SHIFT) - 1)
#define CELL_MIDDLE (1 + 0.5 / (1 << SPLIT_BITS))

INLINE uint64_t bits_of(double x) {
    uint64_t word;
    memcpy(&word, &x, sizeof word);
    return word;
}

static inline double piecewise_at(const double *table, double t) {
    const double *cells = table + COEFFICIENTS;
    uint64_t place = bits_of(t < table[1] ? t > table[0] ? t : table[0] : table[1]) - bits_of(table[0]);
    const double *cell = cells + (place >> CELL_SHIFT) * COEFFICIENTS;
    while (isnan(cell[0])) {
        place = (place & WITHIN_CELL) << SPLIT_BITS;
        cell = cells + ((ptrdiff_t)cell[1] + (place >> CELL_SHIFT)) * COEFFICIENTS;
    }
    double u = (double)(int64_t)(place & WITHIN_CELL) * 0x1p-52 + (1 - CELL_MIDDLE), total = cell[COEFFICIENTS - 1];
    for (int i = COEFFICIENTS - 2; i >= 0; i--) total = total * u + cell[i];
    return total;
}

/* The same for a vector, in two steps. vlocate stores each lane's cell, and returns the position within it.
 * vpiecewise then gives the values, or NaN for those that it leaves to piecewise_at. A cell is one cache line, so it
 * is read with plain loads, which are quicker than gathers. */
#if KCORE_REAL == 64
INLINE vec vlocate(vec t, double least, double most, uint64_t *cells) {
    t = vmax(vmin_or_second(t, splat(most)), splat(least));
    bits offsets = ((((bits)t - bits_of(least)) >> CELL_SHIFT) + 1) * (COEFFICIENTS * sizeof(double));
    memcpy(cells, &offsets, sizeof offsets);
    return (vec)(((bits)t & WITHIN_CELL) | (bits)splat(1)) - CELL_MIDDLE;
}

INLINE vec vpiecewise(const double *table, const uint64_t *cells, vec u) {
    const double *rows[LANES];
    vec columns[COEFFICIENTS];
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++) rows[lane] = (const double *)((const char *)table + cells[lane]);
#pragma GCC unroll 4
    for (int i = 0; i < COEFFICIENTS; i += COLUMNS) load_columns(rows, i, columns + i);
    vec square = u * u, even = columns[6], odd = columns[7];
#pragma GCC unroll 3
    for (int i = 4; i >= 0; i -= 2) even = even * square + columns[i], odd = odd * square + columns[i + 1];
    return odd * u + even;
}
#else
#define vlocate(t, least, most, cells) ((void)(least), (void)(most), (void)(cells), t)
#define vpiecewise(table, cells, u) ((void)(u), splat(NAN))
#endif

#endif
