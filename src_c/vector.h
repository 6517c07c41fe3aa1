/* The vector type `vec` of `real`s, and the few operations that C's operators lack.
 *
 * KCORE_REAL picks the type: 32 is float, 64 is double, 80 is `extended`. The width follows the
 * compiler's flags, unless KCORE_VECTOR_BYTES sets it. An extended "vector" has one lane.
 */
#ifndef KCORE_VECTOR_H
#define KCORE_VECTOR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "extended.h"

#define INLINE static inline __attribute__((always_inline))

#ifndef KCORE_VECTOR_BYTES
#if defined(__AVX512F__)
#define KCORE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define KCORE_VECTOR_BYTES 32
#else
#define KCORE_VECTOR_BYTES 16
#endif
#endif

#if KCORE_REAL == 80

typedef extended real, vec;
enum { LANES = 1 };
#define REAL_EPSILON EXTENDED_EPSILON
#define REAL_MIN EXTENDED_MIN

INLINE vec splat(real x) { return x; }
INLINE vec load(const real *p) { return *p; }
INLINE void store(real *p, vec v) { *p = v; }
INLINE vec vabs(vec x) { return EXTENDED(fabs)(x); }
INLINE vec vsqrt(vec x) { return EXTENDED(sqrt)(x); }
INLINE vec vsqrt_ieee(vec x) { return EXTENDED(sqrt)(x); }
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return a < b ? yes : no; }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return a == b ? yes : no; }
INLINE vec vmin(vec a, vec b) { return a < b ? a : b; }
INLINE vec vmax(vec a, vec b) { return a > b ? a : b; }
INLINE unsigned lanes_at_most(vec a, vec b) { return a <= b; }
INLINE unsigned lanes_below(vec a, vec b) { return a < b; }

#else

#if KCORE_REAL == 32
typedef float real;
typedef uint32_t real_bits;
#define REAL_EPSILON FLT_EPSILON
#define REAL_MIN FLT_MIN
#define TYPED(name) name##_ps
#define TYPED_MASK(name) name##_ps_mask
#else
typedef double real;
typedef uint64_t real_bits;
#define REAL_EPSILON DBL_EPSILON
#define REAL_MIN DBL_MIN
#define TYPED(name) name##_pd
#define TYPED_MASK(name) name##_pd_mask
#endif

typedef real vec __attribute__((vector_size(KCORE_VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(KCORE_VECTOR_BYTES), aligned(sizeof(real))));
typedef real_bits bits __attribute__((vector_size(KCORE_VECTOR_BYTES)));
enum { LANES = KCORE_VECTOR_BYTES / sizeof(real) };

#if defined(__AVX512F__) && KCORE_VECTOR_BYTES == 64
#define X86_512
#define X86(name) TYPED(_mm512_##name)
#elif defined(__AVX2__) && KCORE_VECTOR_BYTES == 32
#define X86(name) TYPED(_mm256_##name)
#elif defined(__SSE2__) && KCORE_VECTOR_BYTES == 16
#define X86(name) TYPED(_mm_##name)
#endif
#ifdef X86
#include <immintrin.h>
#elif defined(__aarch64__) && KCORE_VECTOR_BYTES == 16
#include <arm_neon.h>
#if KCORE_REAL == 32
#define NEON(name) name##_f32
#define NEON_BITS(name) name##_u32
typedef uint32x4_t neon_bits;
#else
#define NEON(name) name##_f64
#define NEON_BITS(name) name##_u64
typedef uint64x2_t neon_bits;
#endif
#endif

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec load(const real *p) { return *(const unaligned_vec *)p; }
INLINE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
#ifdef NEON
INLINE vec vabs(vec x) { return NEON(vabsq)(x); }
#else
INLINE vec vabs(vec x) { return (vec)((bits)x & ~(bits)splat(-0.0)); }
#endif

#ifdef X86_512
#define COMPARE(a, b, how) TYPED_MASK(_mm512_cmp)(a, b, how)
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return X86(mask_blend)(COMPARE(a, b, _CMP_LT_OQ), no, yes); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return X86(mask_blend)(COMPARE(a, b, _CMP_EQ_OQ), no, yes); }
#elif defined(NEON)
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return NEON(vbslq)(NEON(vcltq)(a, b), yes, no); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return NEON(vbslq)(NEON(vceqq)(a, b), yes, no); }
#else
INLINE vec blend(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }
INLINE vec if_less(vec a, vec b, vec yes, vec no) { return blend((bits)(a < b), yes, no); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return blend((bits)(a == b), yes, no); }
#endif

/* vmin and vmax return NaN if b is: pass the bound first, and a NaN survives clamping. If a is, they return either. */
#ifdef X86
INLINE vec vmin(vec a, vec b) { return X86(min)(a, b); }
INLINE vec vmax(vec a, vec b) { return X86(max)(a, b); }
#elif defined(NEON)
INLINE vec vmin(vec a, vec b) { return NEON(vminq)(a, b); }
INLINE vec vmax(vec a, vec b) { return NEON(vmaxq)(a, b); }
#else
INLINE vec vmin(vec a, vec b) { return if_less(a, b, a, b); }
INLINE vec vmax(vec a, vec b) { return if_less(b, a, a, b); }
#endif

/* The same as vmin, but b if a is NaN. */
INLINE vec vmin_or_second(vec a, vec b) {
#ifdef X86
    return vmin(a, b);
#else
    return if_less(a, b, a, b);
#endif
}

/* The correctly rounded root of any x. */
INLINE vec vsqrt_ieee(vec x) {
#ifdef X86
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(vsqrtq)(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = sizeof(real) == 4 ? sqrtf(x[lane]) : sqrt(x[lane]);
    return x;
#endif
}

/* The root of a finite x that is 0 or normal, to its last bit but one. Exact squares give exact roots. */
INLINE vec vsqrt(vec x) {
#if defined(X86_512) && KCORE_REAL == 64
    /* Two Newton steps from the 14-bit estimate take a quarter of the time of the instruction. */
    vec inverse = X86(rsqrt14)(vmax(splat(REAL_MIN), x)), root = x * inverse, half_inverse = inverse * 0.5;
    vec error = 0.5 - root * half_inverse;
    root += root * error;
    half_inverse += half_inverse * error;
    return root + X86(fnmadd)(root, root, x) * half_inverse;
#else
    return vsqrt_ieee(x);
#endif
}

#ifdef NEON
/* NEON has no instruction that gathers the signs, so each lane keeps its own bit, and the lanes are added. */
INLINE unsigned lane_mask(neon_bits is_set) {
    static const real_bits own[] = {1, 2, 4, 8};
    return NEON_BITS(vaddvq)(is_set & NEON_BITS(vld1q)(own));
}
#endif

/* Bit i of the result is set where a[i] <= b[i]. */
INLINE unsigned lanes_at_most(vec a, vec b) {
#if defined(X86_512)
    return COMPARE(a, b, _CMP_LE_OQ);
#elif defined(X86)
    return X86(movemask)((vec)(a <= b));
#elif defined(NEON)
    return lane_mask(NEON(vcleq)(a, b));
#else
    unsigned mask = 0;
    for (int lane = 0; lane < LANES; lane++) mask |= (unsigned)(a[lane] <= b[lane]) << lane;
    return mask;
#endif
}

/* The same where a[i] < b[i]. Neither holds for a NaN. */
INLINE unsigned lanes_below(vec a, vec b) {
#if defined(X86_512)
    return COMPARE(a, b, _CMP_LT_OQ);
#elif defined(X86)
    return X86(movemask)((vec)(a < b));
#elif defined(NEON)
    return lane_mask(NEON(vcltq)(a, b));
#else
    unsigned mask = 0;
    for (int lane = 0; lane < LANES; lane++) mask |= (unsigned)(a[lane] < b[lane]) << lane;
    return mask;
#endif
}

#endif

/* The same as vmin and vmax, but NaN if either is, as in NumPy. */
#ifdef NEON
INLINE vec unless_nan(vec a, vec value) { return (void)a, value; }
#elif KCORE_REAL == 80 || defined(X86_512)
INLINE vec unless_nan(vec a, vec value) { return if_equal(a, a, value, a); }
#else
INLINE vec unless_nan(vec a, vec value) { return (vec)((bits)value | (bits)(a != a)); }
#endif
INLINE vec vleast(vec a, vec b) { return unless_nan(a, vmin(a, b)); }
INLINE vec vgreatest(vec a, vec b) { return unless_nan(a, vmax(a, b)); }

/* min(|x|, cap) and max(|x|, floor) */
#ifdef X86_512
INLINE vec vabs_capped(vec x, vec cap) { return X86(range)(x, cap, 0xA); }
INLINE vec vabs_floored(vec x, vec floor) { return X86(range)(x, floor, 0xB); }
#else
INLINE vec vabs_capped(vec x, vec cap) { return vmin(cap, vabs(x)); }
INLINE vec vabs_floored(vec x, vec floor) { return vmax(floor, vabs(x)); }
#endif

/* Keeps a loaded vector in a register. Compilers would load it again for each use, and loads then limit a loop. */
INLINE vec held(vec v) {
#ifdef X86
    __asm__("" : "+v"(v));
#elif defined(NEON)
    __asm__("" : "+w"(v));
#endif
    return v;
}

/* An arbitrary value, at no cost. Assigning it tells the compiler that a variable's old value is dead, and needn't
 * be kept in memory. */
INLINE vec anything(void) {
    vec v = splat(0);
#ifdef X86
    __asm__ volatile("" : "=v"(v));
#elif defined(NEON)
    __asm__ volatile("" : "=w"(v));
#endif
    return v;
}

/* A store that bypasses the cache, and so needn't read the line first. p must be aligned to a vector. */
#ifdef X86
INLINE void stream(real *p, vec v) { X86(stream)(p, v); }
INLINE void finish_streams(void) { _mm_sfence(); }
#else
INLINE void stream(real *p, vec v) { store(p, v); }
INLINE void finish_streams(void) {}
#endif

/* Merges values that are below 2 in size unless they are NaN. The result is finite if they all were. */
#if KCORE_REAL == 80
INLINE vec merge_small(vec merged, vec v) { return merged + v; }
#else
INLINE vec merge_small(vec merged, vec v) { return (vec)((bits)merged | (bits)v); }
#endif

#define ALL_LANES ((1u << LANES) - 1)

#endif
