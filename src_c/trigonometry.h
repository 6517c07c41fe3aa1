/* Sines and angles in radians on vectors, to a few units in the last place.
 *
 * Only formulas need these, and those run in float64 or wider. The other types call the C library for each lane.
 * The coefficients are Chebyshev interpolants, as in vector_math.h.
 */
#ifndef KCORE_TRIGONOMETRY_H
#define KCORE_TRIGONOMETRY_H

#include "vector_math.h"

#if defined(__MINGW32__) && defined(__x86_64__)
/* MinGW's own sines reduce their argument with only 66 bits of pi. These are the ones that Windows has. */
extern double (*__imp_sin)(double), (*__imp_cos)(double);
#define sin __imp_sin
#define cos __imp_cos
#endif

#if KCORE_REAL == 80

INLINE vec vsine(vec x, vec quarters) { return quarters ? EXTENDED(cos)(x) : EXTENDED(sin)(x); }
INLINE vec vangle(vec y, vec x) { return EXTENDED(atan2)(y, x); }

#else

static vec sine_by_lane(vec x, vec quarters) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = (real)(quarters[lane] ? cos(x[lane]) : sin(x[lane]));
    return x;
}

static vec angle_by_lane(vec y, vec x) {
    for (int lane = 0; lane < LANES; lane++) y[lane] = (real)atan2(y[lane], x[lane]);
    return y;
}

#if KCORE_REAL == 32

INLINE vec vsine(vec x, vec quarters) { return sine_by_lane(x, quarters); }
INLINE vec vangle(vec y, vec x) { return angle_by_lane(y, x); }

#else

static const real QUARTER_TURN = 1.57079632679489661923;
/* They add up to pi / 2. The first two have 32 bits, so their products with a whole number below 2^21 are exact. */
static const real QUARTER_PARTS[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};
/* (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2, in r^2, for |r| <= pi / 4 */
static const real SINE_SERIES[] = {1.591810123027412e-10,  -2.5051131455427946e-08, 2.755731610068303e-06,
                                   -0.0001984126983675497, 0.008333333333330946,    -0.16666666666666666};
static const real COSINE_SERIES[] = {-1.1367978191553177e-11, 2.0875886390883725e-09, -2.755731556415141e-07,
                                     2.480158729368715e-05,   -0.0013888888888880767, 0.04166666666666664, -0.5};
/* (atan(r) / r - 1) / r^2, in r^2, for |r| <= tan(pi / 8) */
static const real ANGLE_SERIES[] = {-0.019175404711104935, 0.03923044778479309, -0.050854078345894844,
                                    0.05858140904866328,   -0.06664510525508936, 0.07692183125376892,
                                    -0.0909090457530649,   0.11111111015187018,  -0.14285714284665682,
                                    0.19999999999995516,   -0.3333333333333333};

/* sin(x + quarters pi / 2), where quarters is 0 or 1. A lane's value doesn't depend on the other lanes. */
INLINE vec vsine(vec x, vec quarters) {
    const vec limit = splat(1e6);
    vec shifted = x * (1 / QUARTER_TURN) + 1.5 * WHOLE, n = shifted - 1.5 * WHOLE;
    vec r = x - n * QUARTER_PARTS[0] - n * QUARTER_PARTS[1] - n * QUARTER_PARTS[2], square = r * r;
    vec sine = SERIES(SINE_SERIES, square) * square * r + r, cosine = SERIES(COSINE_SERIES, square) * square + 1;
    bits quadrant = (bits)(shifted + quarters), is_odd = -(quadrant & 1);
    vec value = (vec)(((is_odd & (bits)cosine) | (~is_odd & (bits)sine)) ^ (quadrant >> 1 << 63));
    if (__builtin_expect(lanes_at_most(vabs(x), limit) == ALL_LANES, 1)) return value;
    return if_less(limit, vabs(x), sine_by_lane(x, quarters), value);
}

/* atan2(y, x) */
INLINE vec vangle(vec y, vec x) {
    const vec zero = splat(0);
    vec low = vmin(vabs(x), vabs(y)), high = vmax(vabs(x), vabs(y)), bound = 0.41421356237309505 * high;
    vec r = if_less(bound, low, low - high, low) / if_less(bound, low, low + high, high), square = r * r;
    vec angle = SERIES(ANGLE_SERIES, square) * square * r + r + if_less(bound, low, splat(QUARTER_TURN / 2), zero);
    angle = if_less(vabs(x), vabs(y), QUARTER_TURN - angle, angle);
    angle = if_less(x, zero, 2 * QUARTER_TURN - angle, angle);
    angle = (vec)((bits)angle | ((bits)y & (bits)splat(-0.0)));
    /* This is NaN for two zeros, for NaN, and for sizes that could overflow above. */
    vec probe = angle + zero * (x + x) + zero * (y + y);
    if (__builtin_expect(lanes_at_most(probe, probe) == ALL_LANES, 1)) return angle;
    return if_equal(probe, probe, angle, angle_by_lane(y, x));
}

#endif
#endif

#endif
