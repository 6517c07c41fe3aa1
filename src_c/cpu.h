/* What the processor supports, its floating-point mode, and the compiler's name. */
#ifndef KCORE_CPU_H
#define KCORE_CPU_H

#ifdef __clang__
#define COMPILER_NAME __VERSION__
#else
#define COMPILER_NAME "GCC " __VERSION__
#endif

#ifdef __x86_64__
#include <xmmintrin.h>

/* The builtin also checks that the operating system saves the wide registers. */
static inline int cpu_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
static inline int cpu_has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}

/* Subnormal results cost x86 over a hundred cycles each. Returns the mode to restore. */
static inline unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
static inline unsigned keep_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode & ~_MM_FLUSH_ZERO_ON);
    return mode;
}
static inline void restore_float_mode(unsigned mode) { _mm_setcsr(mode); }

#else

static inline int cpu_has_avx2(void) { return 0; }
static inline int cpu_has_avx512(void) { return 0; }
static inline unsigned flush_subnormals(void) { return 0; }
static inline unsigned keep_subnormals(void) { return 0; }
static inline void restore_float_mode(unsigned mode) { (void)mode; }

#endif
#endif
