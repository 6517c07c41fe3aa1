/* exp, log, tanh and cos on vectors, to a few units in the last place.
 *
 * The coefficients are Chebyshev interpolants (mpmath.chebyfit) of the function named beside each,
 * highest power first. Subnormal numbers are slow and far below the promised accuracy, so exp
 * may return 0 where its value would be less than 1.5 times the least normal number.
 */
#ifndef KCORE_VECTOR_MATH_H
#define KCORE_VECTOR_MATH_H

#include "vector.h"

/* Three functions work in place on up to MOST_CHAINS vectors at once. vexp_each_nonpositive takes exp(x), for x <= 0.
 * vdecay takes exp(rate s), for s >= 0 and rate <= 0, in a fifth fewer steps; its relative error grows with rate s.
 * vlog_each takes log(x), or with `adds_one` log(1 + x). */
typedef struct {
    vec slope, limit;
} Decay;
enum { MOST_CHAINS = 6 };

#if KCORE_REAL == 80

#if EXTENDED_IS_WIDER
/* expl is very slow to underflow, and below this bound it gives 0 in every format of long double. */
INLINE vec vexp(vec x) { return x < -11500 ? 0 : expl(x); }
#else
/* It leaves the range in a product, which range_guard.pxd can see. A C library may just return 0 or infinity. */
INLINE vec vexp(vec x) {
    if (!(fabs(x) > 700 && isfinite(x))) return exp(x);
    vec root = exp(fmax(-700, fmin(x / 2, 700)));
    return root * root;
}
#endif
INLINE void vexp_each_nonpositive(vec *values, int count) {
    for (int c = 0; c < count; c++) values[c] = vexp(values[c]);
}
INLINE Decay decay_at(double rate) { return (Decay){rate, 0}; }
INLINE void vdecay(vec *values, int count, Decay decay) {
    for (int c = 0; c < count; c++) values[c] = vexp(decay.slope * values[c]);
}
INLINE vec vlog(vec x) { return EXTENDED(log)(x); }
INLINE vec vlog_normal(vec x) { return EXTENDED(log)(x); }
INLINE void vlog_each(vec *values, int count, int adds_one) {
    for (int c = 0; c < count; c++) values[c] = adds_one ? EXTENDED(log1p)(values[c]) : EXTENDED(log)(values[c]);
}
INLINE vec vtanh(vec x) { return EXTENDED(tanh)(x); }
INLINE vec vcospi(vec x) { return EXTENDED(cos)(EXTENDED(acos)(-1) * EXTENDED(fmod)(x, 2)); }

#else

#if KCORE_REAL == 32
enum { MANTISSA = 23, BIAS = 127 };
static const real LN2_HIGH = 0x1.62e4p-1, LN2_LOW = 0x1.7f7d1cp-20;
static const real EXP_SERIES[] = {0.00139262508, 0.00836323288, 0.0416665542, 0.166665767, 0.5};
static const real POWER_SERIES[] = {0.00132648472, 0.00967154899, 0.0555073381, 0.240222416, 0.693146977, 1};
static const real LOG_SERIES[] = {0.295799494, 0.399887806, 0.66666685};
static const real COS_SERIES[] = {0.222753576, -1.33331325, 4.05861496, -4.93480144};
#else
enum { MANTISSA = 52, BIAS = 1023 };
static const real LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
/* (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2 */
static const real EXP_SERIES[] = {
    2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06, 2.4801521057868204e-05,
    0.00019841269863171557, 0.0013888888917367081,  0.008333333333330039,   0.041666666666623824,
    0.16666666666666669,    0.50000000000000011};
/* 2^r for |r| <= 1/2, with the least relative error */
static const real POWER_SERIES[] = {
    7.0381753971310965e-09, 1.0208327914739128e-07, 1.3215653657090638e-06, 1.5252659403989413e-05,
    0.00015403529994046728, 0.0013333558225837466,  0.009618129107983353,   0.05550410866448161,
    0.240226506959091,      0.6931471805599492,     1};
/* (2 atanh(s) / s - 2) / s^2, in s^2, for |s| <= 3 - 2 sqrt(2) */
static const real LOG_SERIES[] = {0.14616449685043406, 0.15331721600556042, 0.18182889125261723,
                                  0.22222211134795081, 0.28571428625975487, 0.39999999999899505,
                                  0.66666666666666696};
/* (cos(pi r) - 1) / r^2, in r^2, for |r| <= 1/2 */
static const real COS_SERIES[] = {4.1663994627269487e-06, -0.00010458286368326585, 0.001929562652479866,
                                  -0.025806890025875391,  0.2353306302721577,      -1.3352627688518803,
                                  4.0587121264167356,     -4.934802200544679};
#endif

static const real LN2 = 0.69314718055994530942, LOG2_E = 1.44269504088896340736;
/* From here on, every real is a whole number; adding it rounds a smaller one. */
#define WHOLE ((real)((real_bits)1 << MANTISSA))

#define SERIES(coefficients, x) horner(coefficients, sizeof(coefficients) / sizeof(real), x)
#define SERIES_EACH(coefficients, x, totals, n) horner_each(coefficients, sizeof(coefficients) / sizeof(real), x, totals, n)

/* Each step of Horner's rule waits for the one before, so the vectors' steps are interleaved. */
INLINE void horner_each(const real *coefficients, int count, const vec *x, vec *totals, int n_vectors) {
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (int c = 0; c < n_vectors; c++) totals[c] = i ? totals[c] * x[c] + coefficients[i] : splat(coefficients[0]);
    }
}

INLINE vec horner(const real *coefficients, int count, vec x) {
    vec total;
    horner_each(coefficients, count, &x, &total, 1);
    return total;
}

/* Splits x into n ln(2) + r. Returns r, and sets *power to 2^(n + offset), which is 0 or inf at the ends. */
INLINE vec split_exponent(vec x, int offset, vec *power) {
    const real shifter = (real)1.5 * WHOLE + (BIAS + offset);
    vec shifted = x * LOG2_E + shifter, n = shifted - shifter;
    *power = (vec)((bits)shifted << MANTISSA);
    return x - n * LN2_HIGH - n * LN2_LOW;
}

#if defined(X86_512) && KCORE_REAL == 64

/* AVX-512 looks up 2^(j / 16) in one instruction, which leaves a shorter series, for |r| <= ln(2) / 32. */
static const real SIXTEENTHS[] = {
    0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
    0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
    0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
    0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
static const real SHORT_EXP_SERIES[] = {
    0.0013889034639665864, 0.0083334499341071854, 0.041666666664953618, 0.16666666665296223, 0.5, 1, 1};
/* 2^r for |r| <= 1/32 */
static const real SHORT_POWER_SERIES[] = {0.00015403420687161448, 0.0013333818813761028, 0.009618129111133055,
                                          0.055504108652098476,   0.24022650695909945,   0.6931471805599468, 1};
#define DECAY_SERIES SHORT_POWER_SERIES
static const real SHIFTER = 1.5 * WHOLE / 16, LEAST_POWER = -1100;

INLINE vec sixteenth_of(vec shifted) {
    return _mm512_permutex2var_pd(load(SIXTEENTHS), (__m512i)shifted, load(SIXTEENTHS + LANES));
}

/* 2^n, given n + SHIFTER too. */
INLINE vec power_of(vec shifted, vec n) { return _mm512_scalef_pd(sixteenth_of(shifted), n); }

INLINE void vexp_each_nonpositive(vec *values, int count) {
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) {
        vec x = vmax(splat(-800), values[c]);
        vec shifted = x * LOG2_E + SHIFTER, n = shifted - SHIFTER, r = x - n * LN2_HIGH - n * LN2_LOW;
        values[c] = SERIES(SHORT_EXP_SERIES, r) * power_of(shifted, n);
    }
}

INLINE vec vexp(vec x) {
    /* The scaling comes last, so that results just under the largest number don't overflow on the way. */
    x = vmin(splat(800), vmax(splat(-800), x));
    vec shifted = x * LOG2_E + SHIFTER, n = shifted - SHIFTER, r = x - n * LN2_HIGH - n * LN2_LOW;
    return _mm512_scalef_pd(SERIES(SHORT_EXP_SERIES, r) * sixteenth_of(shifted), n);
}

#else

#define DECAY_SERIES POWER_SERIES
static const real SHIFTER = (real)1.5 * WHOLE + BIAS, LEAST_POWER = -BIAS;

INLINE vec power_of(vec shifted, vec n) { return (void)n, (vec)((bits)shifted << MANTISSA); }

INLINE void vexp_each_nonpositive(vec *values, int count) {
    vec power[MOST_CHAINS], r[MOST_CHAINS];
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) r[c] = split_exponent(vmax(splat(-BIAS * LN2), values[c]), 0, power + c);
    SERIES_EACH(EXP_SERIES, r, values, count);
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) values[c] = values[c] * r[c] + 1;
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) values[c] = (values[c] * r[c] + 1) * power[c];
}

INLINE vec vexp(vec x) {
    /* Half the power, so that results just under the largest number don't overflow on the way. */
    vec half_power, clamped = vmin(splat((BIAS + 2) * LN2), vmax(splat((1 - BIAS) * LN2), x));
    vec r = split_exponent(clamped, -1, &half_power);
    return ((SERIES(EXP_SERIES, r) * r + 1) * (r + r) + 2) * half_power;
}

#endif

INLINE Decay decay_at(double rate) {
    real slope = (real)(rate * 1.44269504088896340736);
    return (Decay){splat(slope), splat(slope < 0 ? LEAST_POWER / slope : (real)INFINITY)};
}

INLINE void vdecay(vec *values, int count, Decay decay) {
    vec power[MOST_CHAINS], r[MOST_CHAINS];
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) {
        vec s = vmin(decay.limit, values[c]), shifted = s * decay.slope + SHIFTER, n = shifted - SHIFTER;
        power[c] = power_of(shifted, n), r[c] = s * decay.slope - n;
    }
    SERIES_EACH(DECAY_SERIES, r, values, count);
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) values[c] *= power[c];
}

INLINE vec vtanh(vec x) {
    vec power, r = split_exponent(vmax(splat(-80), -2 * vabs(x)), 0, &power);
    vec expm1 = (SERIES(EXP_SERIES, r) * r * r + r) * power + (power - 1);
    return (vec)((bits)vabs(expm1 / (expm1 + 2)) | ((bits)x & (bits)splat(-0.0)));
}

/* In place, log(x) for positive, normal, finite numbers. With `adds_one` it is log(1 + x), for sums up to 1e30. */
INLINE void log_each_normal(vec *values, int count, int adds_one) {
    const bits one = (bits)splat(1), root_half = (bits)splat(0.70710678118654752440);
    vec s[MOST_CHAINS], squares[MOST_CHAINS], series[MOST_CHAINS];
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) {
        vec x = adds_one ? values[c] + 1 : values[c];
        bits exponent = ((bits)x + (one - root_half)) >> MANTISSA;
        vec mantissa = (vec)((bits)x - (exponent << MANTISSA) + one), above = mantissa - 1;
        /* Add back the rounding error of 1 + x, scaled as the mantissa is. */
        if (adds_one) above += (values[c] - (x - 1)) * (vec)(one + one - (exponent << MANTISSA));
        s[c] = above / (adds_one ? above + 2 : mantissa + 1), squares[c] = s[c] * s[c];
        values[c] = (vec)(exponent | (bits)splat(WHOLE)) - (WHOLE + BIAS);
    }
    SERIES_EACH(LOG_SERIES, squares, series, count);
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) values[c] = values[c] * LN2 + s[c] * (series[c] * squares[c] + 2);
}

INLINE vec vlog_normal(vec x) { return log_each_normal(&x, 1, 0), x; }

INLINE vec vlog(vec x) {
    const vec least = splat(REAL_MIN), zero = splat(0), infinity = splat(INFINITY);
    vec result = vlog_normal(x * if_less(x, least, splat(WHOLE), splat(1)));
    result -= if_less(x, least, splat(MANTISSA * LN2), zero);
    result = if_less(zero, x, result, if_equal(x, zero, -infinity, splat(NAN)));
    return if_equal(x, infinity, infinity, result);
}

INLINE void vlog_each(vec *values, int count, int adds_one) {
    const vec low = splat(REAL_MIN), high = splat(1e30);
    vec arguments[MOST_CHAINS];
    unsigned usual = ALL_LANES;
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) {
        arguments[c] = adds_one ? values[c] + 1 : values[c];
        usual &= lanes_at_most(low, arguments[c]) & lanes_at_most(arguments[c], high);
    }
    log_each_normal(values, count, adds_one);
    if (__builtin_expect(usual == ALL_LANES, 1)) return;
#pragma GCC unroll 8
    for (int c = 0; c < count; c++)
        values[c] = if_equal(vmin(high, vmax(low, arguments[c])), arguments[c], values[c], vlog(arguments[c]));
}

/* The whole number nearest to x >= 0. */
INLINE vec nearest(vec x) { return if_less(x, splat(WHOLE), (x + WHOLE) - WHOLE, x); }

/* cos(pi x). In half turns the reduction is exact, however large x is. */
INLINE vec vcospi(vec x) {
    vec turn = vabs(vabs(x) - 2 * nearest(vabs(x) * (real)0.5)), r = vmin(1 - turn, turn);
    vec cosine = SERIES(COS_SERIES, r * r) * (r * r) + 1;
    return if_less(splat(0.5), turn, -cosine, cosine);
}

#endif

/* vdecay as a fraction, whose numerators replace the values. It takes fewer steps if the caller divides in any case. */
INLINE void vdecay_fraction(vec *values, vec *denominators, int count, Decay decay) {
#if KCORE_REAL == 64
    /* 2^r = (even + r odd) / (even - r odd), where odd / even interpolates tanh(r ln(2) / 2) / r, in r^2. */
#ifdef X86_512
    static const real EVEN[] = {1, 20.813707248891312}, ODD[] = {0.057762023069168195, 7.213481248284554};
#else
    static const real EVEN[] = {1, 233.1777519752325, 4368.078795177389};
    static const real ODD[] = {0.023094399453830353, 20.2016706494636, 1513.860750670445};
#endif
#pragma GCC unroll 8
    for (int c = 0; c < count; c++) {
        vec s = vmin(decay.limit, values[c]), shifted = s * decay.slope + SHIFTER, n = shifted - SHIFTER;
        vec r = s * decay.slope - n, square = held(r * r), even = SERIES(EVEN, square), odd = SERIES(ODD, square);
        values[c] = (even + r * odd) * power_of(shifted, n), denominators[c] = even - r * odd;
    }
#else
    vdecay(values, count, decay);
    for (int c = 0; c < count; c++) denominators[c] = splat(1);
#endif
}

INLINE vec vlog1p(vec x) { return vlog_each(&x, 1, 1), x; }
INLINE vec vexp_nonpositive(vec x) { return vexp_each_nonpositive(&x, 1), x; }

#endif
