/* The widest floating-point type: the one that NumPy calls longdouble. */
#ifndef KCORE_EXTENDED_H
#define KCORE_EXTENDED_H

#include <float.h>

/* NumPy for Windows follows Microsoft's compiler, whose long double is a double. MinGW's has 80 bits. */
#if defined(_WIN32) || LDBL_MANT_DIG == DBL_MANT_DIG
typedef double extended;
#define EXTENDED_IS_WIDER 0
#define EXTENDED_EPSILON DBL_EPSILON
#define EXTENDED_MIN DBL_MIN
#define EXTENDED(function) function
#else
typedef long double extended;
#define EXTENDED_IS_WIDER 1
#define EXTENDED_EPSILON LDBL_EPSILON
#define EXTENDED_MIN LDBL_MIN
#define EXTENDED(function) function##l
#endif

#endif
