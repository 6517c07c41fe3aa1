# Element-wise operations, on whole panels of values.

cdef inline vec apply(Op op, vec s, vec t, vec a, vec b) noexcept nogil:
    if op == Op.CONSTANT:
        return a
    elif op == Op.AFFINE:
        return a * s + b
    elif op == Op.QUOTIENT:
        return s / a + b
    elif op == Op.ADD:
        return a * s + b * t
    elif op == Op.MULTIPLY:
        return s * t
    elif op == Op.DIVIDE:
        return s / t
    elif op == Op.EXP:
        return vexp(a * s)
    elif op == Op.LOG:
        return vlog(s)
    elif op == Op.LOG1P:
        return vlog1p(a * s)
    elif op == Op.TANH:
        return vtanh(s)
    elif op == Op.COSPI:
        return vcospi(a * s + b)
    elif op == Op.SQRT:
        return vsqrt(vmax(splat(0), s))
    elif op == Op.RAMP:
        return vmax(splat(0), splat(1) - a * s)
    elif op == Op.CLIP:
        return vmin(b, vmax(a, s))
    else:  # POWER
        return vexp(a * vlog(s))


cdef inline void map_simple(
    Op op, const Operation* operation, const real* s, const real* t, Py_ssize_t count, real* out
) noexcept nogil:
    cdef vec a = splat(operation.a), b = splat(operation.b)
    cdef vec results[VECTORS]
    cdef Py_ssize_t start
    cdef int c
    for start from 0 <= start < count by PANEL:
        for c in range(VECTORS):
            results[c] = apply(op, load(s + start + c * LANES), load(t + start + c * LANES), a, b)
        for c in range(VECTORS):
            store(out + start + c * LANES, results[c])


cdef void map_whole_power(const Operation* operation, const real* s, Py_ssize_t count, real* out) noexcept nogil:
    cdef int64_t exponent = <int64_t>operation.a, remaining
    cdef vec square, result
    cdef Py_ssize_t start
    for start from 0 <= start < count by LANES:
        square, remaining = load(s + start), exponent >> 1
        result = square if exponent & 1 else splat(1)
        while remaining:
            square = square * square
            if remaining & 1:
                result = result * square
            remaining >>= 1
        store(out + start, result)


cdef void map_polynomial(const Operation* operation, const real* s, Py_ssize_t count, real* out) noexcept nogil:
    cdef const double* coefficients = operation.constants
    cdef Py_ssize_t degree = operation.n_constants - 1, start, i
    cdef vec total[VECTORS]
    cdef int c
    for start from 0 <= start < count by PANEL:
        for c in range(VECTORS):
            total[c] = splat(coefficients[degree])
        for i in range(degree - 1, -1, -1):
            for c in range(VECTORS):
                total[c] = total[c] * load(s + start + c * LANES) + splat(coefficients[i])
        for c in range(VECTORS):
            store(out + start + c * LANES, total[c])


cdef void map_exp_mixture(const Operation* operation, const real* s, Py_ssize_t count, real* out) noexcept nogil:
    cdef const double* constants = operation.constants
    cdef vec total[VECTORS]
    cdef vec weight, weights
    cdef Py_ssize_t start, i
    cdef int c
    for start from 0 <= start < count by PANEL:
        # Summed as the terms are, the weights make the value at 0 exactly 1.
        weights = splat(0)
        for c in range(VECTORS):
            total[c] = splat(0)
        for i in range(0, operation.n_constants, 2):
            weight = splat(constants[i])
            weights += weight
            for c in range(VECTORS):
                total[c] += weight * vexp_nonpositive(splat(-constants[i + 1]) * load(s + start + c * LANES))
        for c in range(VECTORS):
            store(out + start + c * LANES, total[c] / weights)


cdef void map_operation(
    const Operation* operation, const void* first, const void* second, Py_ssize_t count, void* result
) noexcept nogil:
    """Each branch passes a constant, and so compiles the loop for one operation."""
    cdef const real* s = <const real*>first
    cdef const real* t = <const real*>second
    cdef real* out = <real*>result
    cdef Op op = operation.op
    if op == Op.WHOLE_POWER:
        map_whole_power(operation, s, count, out)
    elif op == Op.POLYNOMIAL:
        map_polynomial(operation, s, count, out)
    elif op == Op.EXP_MIXTURE:
        map_exp_mixture(operation, s, count, out)
    elif op == Op.CONSTANT:
        map_simple(Op.CONSTANT, operation, s, t, count, out)
    elif op == Op.AFFINE:
        map_simple(Op.AFFINE, operation, s, t, count, out)
    elif op == Op.QUOTIENT:
        map_simple(Op.QUOTIENT, operation, s, t, count, out)
    elif op == Op.ADD:
        map_simple(Op.ADD, operation, s, t, count, out)
    elif op == Op.MULTIPLY:
        map_simple(Op.MULTIPLY, operation, s, t, count, out)
    elif op == Op.DIVIDE:
        map_simple(Op.DIVIDE, operation, s, t, count, out)
    elif op == Op.EXP:
        map_simple(Op.EXP, operation, s, t, count, out)
    elif op == Op.LOG:
        map_simple(Op.LOG, operation, s, t, count, out)
    elif op == Op.LOG1P:
        map_simple(Op.LOG1P, operation, s, t, count, out)
    elif op == Op.TANH:
        map_simple(Op.TANH, operation, s, t, count, out)
    elif op == Op.COSPI:
        map_simple(Op.COSPI, operation, s, t, count, out)
    elif op == Op.SQRT:
        map_simple(Op.SQRT, operation, s, t, count, out)
    elif op == Op.RAMP:
        map_simple(Op.RAMP, operation, s, t, count, out)
    elif op == Op.CLIP:
        map_simple(Op.CLIP, operation, s, t, count, out)
    elif op == Op.POWER:
        map_simple(Op.POWER, operation, s, t, count, out)
