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
    elif op == Op.ROOT:
        return if_less(s, splat(0), splat(NAN), if_equal(s, splat(INFINITY), s, vsqrt(vmax(splat(0), s))))
    elif op == Op.IEEE_ROOT:
        return vsqrt_ieee(s)
    elif op == Op.ABS:
        return vabs(s)
    elif op == Op.MINIMUM:
        return vleast(s, t)
    elif op == Op.MAXIMUM:
        return vgreatest(s, t)
    elif op == Op.LESS:
        return if_less(s, t, splat(1), splat(0))
    elif op == Op.SAME:
        return if_equal(s, t, splat(1), splat(0))
    elif op == Op.KEEP:
        return if_equal(s, splat(0), splat(0), t)
    elif op == Op.SINE:
        return vsine(s, a)
    elif op == Op.ANGLE:
        return vangle(s, t)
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


cdef vec piecewise_by_lane(const double* table, const real* s) noexcept nogil:
    cdef real lanes[LANES]
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = <real>piecewise_at(table, <double>s[lane])
    return load(lanes)


cdef bint piecewise_rows(const Operation* operation, const Operands* operands) noexcept nogil:
    """Find the cells of a whole run first, since reading a lane of a vector that was just stored is slow."""
    cdef const double* table = operation.constants
    cdef double min_t = table[0], max_t = table[1]
    cdef Py_ssize_t n_columns = operands.n_columns, row, start, count, i
    cdef vec low = splat(operation.a), high = splat(operation.b), seen = splat(0), values
    cdef uint64_t cells[LOCATED_AT_ONCE]
    cdef real places[LOCATED_AT_ONCE]
    cdef const real* s
    cdef real* out
    for row in range(operands.n_rows):
        for start from 0 <= start < n_columns by LOCATED_AT_ONCE:
            s = <const real*>operands.s + row * n_columns + start
            out = <real*>operands.out + row * operands.out_stride + start
            count = min(<Py_ssize_t>LOCATED_AT_ONCE, n_columns - start)
            for i from 0 <= i < count by LANES:
                store(places + i, vlocate(load(s + i), min_t, max_t, cells + i))
            for i from 0 <= i < count by LANES:
                values = vpiecewise(table, cells + i, load(places + i))
                if lanes_at_most(values, values) != ALL_LANES:
                    values = piecewise_by_lane(table, s + i)
                store(out + i, vmin(high, vmax(low, values)))
                seen += splat(0) * values
    return is_finite(seen)


cdef bint ufunc_rows(const Operation* operation, const Operands* operands) noexcept nogil:
    cdef Py_ssize_t n_columns = operands.n_columns, row, start, count, i
    cdef double s[LOCATED_AT_ONCE]
    cdef double t[LOCATED_AT_ONCE]
    cdef double values[LOCATED_AT_ONCE]
    cdef char* arrays[3]
    cdef Py_ssize_t strides[3]
    cdef bint finite = True
    cdef UfuncLoop loop
    cdef real* out
    memcpy(&loop, operation.constants, sizeof(loop))
    strides[0] = strides[1] = strides[2] = sizeof(double)
    for row in range(operands.n_rows):
        for start from 0 <= start < n_columns by LOCATED_AT_ONCE:
            count = min(<Py_ssize_t>LOCATED_AT_ONCE, n_columns - start)
            for i in range(count):
                s[i] = (<const real*>operands.s)[row * n_columns + start + i]
                t[i] = (<const real*>operands.t)[row * n_columns + start + i]
            arrays[0], arrays[1] = <char*>s, <char*>t
            arrays[loop.n_inputs] = <char*>values
            loop.function(arrays, &count, strides, loop.data)
            out = <real*>operands.out + row * operands.out_stride + start
            for i in range(count):
                out[i] = <real>values[i]
            for i from 0 <= i < count by LANES:
                finite &= is_finite(load(out + i))
    return finite


cdef inline vec series_run(Op op, int count, Decay decay, vec a, const real* s, real* out, vec seen) noexcept nogil:
    cdef vec values[MOST_CHAINS]
    cdef int c
    for c in range(count):
        values[c] = a * load(s + c * LANES) if op == Op.LOG1P else load(s + c * LANES)
    if op == Op.DECAY:
        vdecay(values, count, decay)
    else:
        vlog_each(values, count, op == Op.LOG1P)
    for c in range(count):
        store(out + c * LANES, values[c])
        seen = merge_small(seen, values[c] if op == Op.DECAY else splat(0) * values[c])
    return seen


cdef inline bint series_rows(Op op, const Operation* operation, const Operands* operands) noexcept nogil:
    """Two panels at a time, since a series is one long chain of steps that wait for each other."""
    cdef Decay decay = decay_at(operation.a)
    cdef Py_ssize_t n_columns = operands.n_columns, whole = n_columns - n_columns % (2 * PANEL), row, start
    cdef vec seen = splat(0), a = splat(operation.a)
    cdef const real* s
    cdef real* out
    for row in range(operands.n_rows):
        s, out = <const real*>operands.s + row * n_columns, <real*>operands.out + row * operands.out_stride
        for start from 0 <= start < whole by 2 * PANEL:
            seen = series_run(op, 2 * VECTORS, decay, a, s + start, out + start, seen)
        if whole < n_columns:
            seen = series_run(op, VECTORS, decay, a, s + whole, out + whole, seen)
    return is_finite(seen)


cdef inline bint map_rows(Op op, const Operation* operation, const Operands* operands, int64_t exponent) noexcept nogil:
    cdef const real* s = <const real*>operands.s
    cdef const real* t = <const real*>operands.t
    cdef Py_ssize_t n_columns = operands.n_columns, row, start
    cdef bint is_small = op == Op.RAMP or op == Op.TANH or op == Op.COSPI
    cdef vec a = splat(operation.a), b = splat(operation.b)
    cdef vec values[VECTORS]
    cdef vec seen[VECTORS]  # finite as long as the values are
    cdef real* out
    cdef int c
    for c in range(VECTORS):
        seen[c] = splat(0)
    for row in range(operands.n_rows):
        out = <real*>operands.out + row * operands.out_stride
        for start from 0 <= start < n_columns by PANEL:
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
                seen[c] = merge_small(seen[c], values[c]) if is_small else seen[c] + splat(0) * values[c]
            s, t = s + PANEL, t + PANEL
    for c in range(1, VECTORS):
        seen[0] += seen[c]
    return is_finite(seen[0])
