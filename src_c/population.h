/* Counting the bits that two vectors of doubles share. */
#ifndef KCORE_POPULATION_H
#define KCORE_POPULATION_H

#include <string.h>

#include "vector.h"

#if KCORE_REAL == 32

INLINE vec vshared_bits(vec x, vec y) { return x * y * NAN; } /* a float can't hold a double's bits */

#elif KCORE_REAL == 80

INLINE vec vshared_bits(vec x, vec y) {
    double numbers[2] = {x, y};
    uint64_t words[2];
    memcpy(words, numbers, sizeof(words));
    return __builtin_popcountll(words[0] & words[1]);
}

#else

/* The number of ones in each lane. */
INLINE bits count_ones(bits words) {
#if defined(X86) && KCORE_VECTOR_BYTES > 16
    /* Look each half byte up in a table of 16 counts, and add up each lane's bytes. */
    bits low = words & 0x0F0F0F0F0F0F0F0F, high = words >> 4 & 0x0F0F0F0F0F0F0F0F;
    __m128i counts = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
#ifdef X86_512
    __m512i table = _mm512_broadcast_i32x4(counts);
    bits bytes = (bits)_mm512_shuffle_epi8(table, (__m512i)low) + (bits)_mm512_shuffle_epi8(table, (__m512i)high);
    return (bits)_mm512_sad_epu8((__m512i)bytes, _mm512_setzero_si512());
#else
    __m256i table = _mm256_broadcastsi128_si256(counts);
    bits bytes = (bits)_mm256_shuffle_epi8(table, (__m256i)low) + (bits)_mm256_shuffle_epi8(table, (__m256i)high);
    return (bits)_mm256_sad_epu8((__m256i)bytes, _mm256_setzero_si256());
#endif
#else
    /* Add neighbouring fields of 1, 2, 4, 8, 16 and 32 bits. */
    words -= words >> 1 & 0x5555555555555555;
    words = (words & 0x3333333333333333) + (words >> 2 & 0x3333333333333333);
    words = (words + (words >> 4)) & 0x0F0F0F0F0F0F0F0F;
    words += words >> 8;
    words += words >> 16;
    return (words + (words >> 32)) & 0x7F;
#endif
}

INLINE vec vshared_bits(vec x, vec y) {
    /* A small integer in the mantissa of 2^52 is converted by one subtraction. */
    return (vec)(count_ones((bits)x & (bits)y) | (bits)splat(0x1p52)) - 0x1p52;
}

#endif
#endif
