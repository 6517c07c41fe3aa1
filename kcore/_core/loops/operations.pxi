# Element-wise operations, on whole panels of values.

cdef inline vec apply(Op op, vec s, vec t, vec a, vec b) noexcept nogil:
    if op == Op.CONSTANT:
        return a
    elif op == Op.AFFINE or op == Op.WHOLE_POWER:
        return a * s + b
    elif op == Op.ADD:
        return a * s + b * t
    elif op == Op.MULTIPLY:
        return s * t
    elif op == Op.CLIP_PRODUCT:
        return vmin(b, vmax(a, s * t))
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
        return vmin(splat(1), vmax(splat(0), splat(1) - a * s))
    elif op == Op.CLIP:
        return vmin(b, vmax(a, s))
    else:  # POWER
        return vexp(a * vlog(s))


cdef inline void whole_power(int64_t exponent, vec* values) noexcept nogil:
    cdef vec squares[VECTORS]
    cdef int c
    for c in range(VECTORS):
        squares[c] = values[c]
        if not exponent & 1:
            values[c] = splat(1)
    while exponent > 1:
        exponent >>= 1
        for c in range(VECTORS):
            squares[c] = squares[c] * squares[c]
            if exponent & 1:
                values[c] = values[c] * squares[c]


cdef inline void polynomial(const Operation* operation, const real* s, vec* values) noexcept nogil:
    cdef Py_ssize_t degree = operation.n_constants - 1, i
    cdef int c
    for c in range(VECTORS):
        values[c] = splat(operation.constants[degree])
    for i in range(degree - 1, -1, -1):
        for c in range(VECTORS):
            values[c] = values[c] * load(s + c * LANES) + splat(operation.constants[i])


cdef inline void exp_mixture(const Operation* operation, const real* s, vec* values) noexcept nogil:
    cdef vec weight, weights = splat(0)
    cdef Py_ssize_t i
    cdef int c
    for c in range(VECTORS):
        values[c] = splat(0)
    for i in range(0, operation.n_constants, 2):
        weight = splat(operation.constants[i])
        weights += weight  # summed as the terms are, so that the value at 0 is exactly 1
        for c in range(VECTORS):
            values[c] += weight * vexp_nonpositive(splat(-operation.constants[i + 1]) * load(s + c * LANES))
    for c in range(VECTORS):
        values[c] = values[c] / weights


cdef inline bint map_rows(
    Op op, const Operation* operation, const Operands* operands, Lookahead* lookahead
) noexcept nogil:
    cdef const real* s = <const real*>operands.s
    cdef const real* t = <const real*>operands.t
    cdef Py_ssize_t n_columns = operands.n_columns, row, start
    cdef int64_t exponent = <int64_t>operation.constants[0] if op == Op.WHOLE_POWER else 0
    cdef vec a = splat(operation.a), b = splat(operation.b)
    cdef vec values[VECTORS]
    cdef vec zeros[VECTORS]  # 0 times a value stays 0 only if that is finite
    cdef Lookahead ahead = lookahead[0]
    cdef real* out
    cdef int c
    for c in range(VECTORS):
        zeros[c] = splat(0)
    for row in range(operands.n_rows):
        out = <real*>operands.out + row * operands.out_stride
        for start from 0 <= start < n_columns by PANEL:
            fetch_line(&ahead)
            fetch_line(&ahead)
            if op == Op.POLYNOMIAL:
                polynomial(operation, s, values)
            elif op == Op.EXP_MIXTURE:
                exp_mixture(operation, s, values)
            else:
                for c in range(VECTORS):
                    values[c] = apply(op, load(s + c * LANES), load(t + c * LANES), a, b)
            if op == Op.WHOLE_POWER:
                whole_power(exponent, values)
            for c in range(VECTORS):
                store(out + start + c * LANES, values[c])
                zeros[c] += splat(0) * values[c]
            s, t = s + PANEL, t + PANEL
    lookahead[0] = ahead
    for c in range(1, VECTORS):
        zeros[0] += zeros[c]
    return lanes_at_most(zeros[0], splat(0)) == ALL_LANES


cdef bint map_operation(const Operation* operation, const Operands* operands, Lookahead* ahead) noexcept nogil:
    """Each branch passes a constant, and so compiles the loop for one operation."""
    cdef Op op = operation.op
    if op == Op.CONSTANT:
        return map_rows(Op.CONSTANT, operation, operands, ahead)
    elif op == Op.AFFINE:
        return map_rows(Op.AFFINE, operation, operands, ahead)
    elif op == Op.ADD:
        return map_rows(Op.ADD, operation, operands, ahead)
    elif op == Op.MULTIPLY:
        return map_rows(Op.MULTIPLY, operation, operands, ahead)
    elif op == Op.CLIP_PRODUCT:
        return map_rows(Op.CLIP_PRODUCT, operation, operands, ahead)
    elif op == Op.DIVIDE:
        return map_rows(Op.DIVIDE, operation, operands, ahead)
    elif op == Op.EXP:
        return map_rows(Op.EXP, operation, operands, ahead)
    elif op == Op.LOG:
        return map_rows(Op.LOG, operation, operands, ahead)
    elif op == Op.LOG1P:
        return map_rows(Op.LOG1P, operation, operands, ahead)
    elif op == Op.TANH:
        return map_rows(Op.TANH, operation, operands, ahead)
    elif op == Op.COSPI:
        return map_rows(Op.COSPI, operation, operands, ahead)
    elif op == Op.SQRT:
        return map_rows(Op.SQRT, operation, operands, ahead)
    elif op == Op.RAMP or op == Op.COMPLEMENT:
        return map_rows(Op.RAMP, operation, operands, ahead)
    elif op == Op.CLIP:
        return map_rows(Op.CLIP, operation, operands, ahead)
    elif op == Op.POWER:
        return map_rows(Op.POWER, operation, operands, ahead)
    elif op == Op.WHOLE_POWER:
        return map_rows(Op.WHOLE_POWER, operation, operands, ahead)
    elif op == Op.POLYNOMIAL:
        return map_rows(Op.POLYNOMIAL, operation, operands, ahead)
    elif op == Op.EXP_MIXTURE:
        return map_rows(Op.EXP_MIXTURE, operation, operands, ahead)
    return False
