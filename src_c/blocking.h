/* The sizes of register tiles, panels and feature blocks, for each vector width. */
#ifndef KCORE_BLOCKING_H
#define KCORE_BLOCKING_H

#include "vector.h"

#if defined(X86_512) || defined(NEON)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

enum {
    /* Whether these are the loops for extreme values, and yet have only a double's range. */
    LACKS_RANGE = KCORE_REAL == 80 && !EXTENDED_IS_WIDER,
    /* A panel holds this many points side by side, feature after feature. It divides 48. */
    VECTORS = LANES == 1 ? 2 : 3,
    PANEL = VECTORS * LANES,
    /* Rows of a register tile, which divide a panel. Terms of few operations are limited by loads, so they use all the
     * registers. A dot product needs one for x, VECTORS for y, and the rest for its sums. */
    ROWS = 2,
    DOT_ROWS = LANES == 1 ? ROWS : REGISTERS == 32 ? (PANEL % 8 ? 6 : 8) : KCORE_VECTOR_BYTES == 32 ? 4 : 3,
    LIGHT_ROWS = REGISTERS == 32 ? DOT_ROWS : LANES > 1 && KCORE_VECTOR_BYTES == 32 ? 3 : ROWS,
    CAPPED_ROWS = REGISTERS == 32 ? LIGHT_ROWS : ROWS, /* a cap takes a register too */
    /* Features summed in registers at a time: a panel's block stays in L1, and long sums stay accurate. */
    FEATURE_BLOCK = KCORE_REAL == 32 ? 64 : 128,
    /* Features between two prefetches of the next block, which is then complete after a tile's 192 rows. */
    FETCH_EVERY = KCORE_VECTOR_BYTES == 64 ? 8 : 32,
    /* How far ahead a register tile asks for its rows of X. Only with AVX-512 is each feature a new cache line. */
    FEATURES_AHEAD = KCORE_VECTOR_BYTES == 64 ? 16 : 0,
    /* Fractions that share one division. */
    FRACTION_GROUP = KCORE_REAL == 32 ? 2 : LACKS_RANGE ? 1 : 4,
    /* Values whose cells in a table are found before any of them is evaluated. */
    LOCATED_AT_ONCE = 192,
    /* Features of one row against a panel that each step of an interpreted term works on. With more, GCC keeps
     * their values in memory, even with AVX-512's registers. */
    STEP_FEATURES = LANES == 1 ? 1 : 4,
};

/* Half of the least denominator, which makes 0 / 0 equal 0. Its FRACTION_GROUP-th power is a normal number. */
#if KCORE_REAL == 32
#define TINY 1e-18f
#elif KCORE_REAL == 80 && EXTENDED_IS_WIDER
#define TINY 1e-1000L
#else
#define TINY 1e-75
#endif

/* An expanded distance below this is recomputed: the rounding of such small norms is no longer relative. */
#define DISTANCE_FLOOR (REAL_MIN / REAL_EPSILON)

#endif
