# A term that the table lacks, as a list of steps. Each step works on STEP_FEATURES features of one row against a panel.
# Those values stay in the registers, so choosing the step costs little beside its arithmetic.

# Where an operand is. HELD means the processor's registers; the others are the Sources of codes.pxd.
cdef enum Place:
    HELD
    X_ROW
    Y_ROW
    WEIGHT
    INPUT
    SLOT


# The first of the features that the steps are working on.
cdef struct Cursor:
    const real* x
    const real* y
    const real* weights
    char* own  # the pairs' cells in the leaf's register
    Py_ssize_t register_bytes
    char* slots
    Py_ssize_t count  # how many features remain; values beyond them mean nothing


cdef inline real* slot(const Cursor* at, Py_ssize_t index) noexcept nogil:
    return <real*>(at.slots + index * SLOT_BYTES)


cdef inline vec operand(
    Place place, bint paired, Py_ssize_t index, const Cursor* at, const vec* values, int f, int c
) noexcept nogil:
    if place == Place.HELD:
        return values[f * VECTORS + c]
    if place == Place.X_ROW:
        return left(at.x + index * PANEL + f * PANEL, paired, 0, c)
    if place == Place.WEIGHT:
        return splat((at.weights + index)[f])
    if place == Place.INPUT:
        return load(<real*>(at.own + index * at.register_bytes) + c * LANES)
    return load((at.y + index * PANEL if place == Place.Y_ROW else slot(at, index)) + f * PANEL + c * LANES)


cdef inline void combine(
    Op op, double a, double b, Place s_place, Place t_place, bint paired, const Step* step, const Cursor* at,
    vec* values,
) noexcept nogil:
    # If the points have a NaN, a term with such a minimum or maximum runs in long double. See `takes_nan`.
    cdef bint t_is_number = LANES > 1 and (t_place == Place.X_ROW or t_place == Place.Y_ROW)
    cdef vec s, t
    cdef int f, c
    for f in range(STEP_FEATURES):
        for c in range(VECTORS):
            s = operand(s_place, paired, step.s, at, values, f, c)
            t = operand(t_place, paired, step.t, at, values, f, c)
            if t_is_number and (op == Op.MINIMUM or op == Op.MAXIMUM):
                values[f * VECTORS + c] = vmin(t, s) if op == Op.MINIMUM else vmax(t, s)
            else:
                values[f * VECTORS + c] = apply(op, s, t, splat(a), splat(b))


cdef inline void store_values(const vec* values, real* cells) noexcept nogil:
    cdef int f, c
    for f in range(STEP_FEATURES):
        for c in range(VECTORS):
            store(cells + f * PANEL + c * LANES, values[f * VECTORS + c])


cdef inline void call(const Step* step, const Cursor* at, vec* values) noexcept nogil:
    """An operation such as exp needs the registers for itself, so it works on a slot. It may read a second one."""
    cdef Py_ssize_t n_values = min(at.count, <Py_ssize_t>STEP_FEATURES) * PANEL
    cdef Operands operands = Operands(slot(at, step.s), slot(at, step.t), 1, n_values, slot(at, step.s), 0)
    cdef int f, c
    store_values(values, slot(at, step.s))
    map_operation(&step.operation, &operands)
    for f in range(STEP_FEATURES):
        for c in range(VECTORS):
            values[f * VECTORS + c] = held(load(slot(at, step.s) + f * PANEL + c * LANES))


cdef inline void decay_values(const Step* step, const Cursor* at, vec* values) noexcept nogil:
    """DECAY is the commonest slow operation. It takes two features at a time; a loop would spill the values."""
    cdef Decay decay = decay_at(step.operation.a)
    vdecay(values, VECTORS if STEP_FEATURES == 1 else 2 * VECTORS, decay)
    if STEP_FEATURES > 2 and at.count > 2:
        vdecay(values + 2 * VECTORS, 2 * VECTORS, decay)


cdef inline vec neutral(Fold fold) noexcept nogil:
    return splat(1 if fold == Fold.PRODUCT else -INFINITY if fold == Fold.GREATEST else 0)


cdef inline vec folded(Fold fold, vec total, vec value) noexcept nogil:
    if fold == Fold.GREATEST:
        return vgreatest(value, total)
    return total * value if fold == Fold.PRODUCT else total + value


cdef inline void fold_values(Fold fold, const Cursor* at, Py_ssize_t k, vec* values, vec* totals) noexcept nogil:
    """Fold some features' values into the totals, which are neutral again after the last feature.

    The first VECTORS totals are for this block of features, and the next VECTORS for the blocks before it. The result
    is stored only after the last feature, since it may overwrite an input's register.
    """
    cdef int f, c
    if at.count < STEP_FEATURES:
        for f in range(1, STEP_FEATURES):
            for c in range(VECTORS):
                values[f * VECTORS + c] = values[f * VECTORS + c] if f < at.count else neutral(fold)
    for c in range(VECTORS):
        for f in range(1, STEP_FEATURES):
            values[c] = folded(fold, values[c], values[f * VECTORS + c])
        values[c], totals[c] = folded(fold, totals[c], values[c]), neutral(fold)
    if at.count <= STEP_FEATURES:
        for c in range(VECTORS):
            store(<real*>at.own + c * LANES, folded(fold, totals[VECTORS + c], values[c]))
            totals[VECTORS + c] = neutral(fold)
    elif (k + STEP_FEATURES) % FEATURE_BLOCK:
        for c in range(VECTORS):
            totals[c] = values[c]
    else:
        for c in range(VECTORS):
            totals[VECTORS + c] = folded(fold, totals[VECTORS + c], values[c])


cdef inline void add_products(const vec* values, const real* factors, vec* totals) noexcept nogil:
    """Each feature has a total of its own."""
    cdef vec total
    cdef int f, c
    for f in range(STEP_FEATURES):
        total = totals[f]
        for c in range(VECTORS):
            total += values[f * VECTORS + c] * load(factors + c * LANES)
        totals[f] = held(total)


cdef inline void write_by_pair(
    const real* values, Py_ssize_t n_pairs, Py_ssize_t count, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t pair, f
    for pair in range(n_pairs):
        for f in range(count):
            out[pair * stride + f] = values[f * PANEL + pair]


cdef inline void run_steps(bint paired, const Bytecode* code, const Cursor* at, vec* values) noexcept nogil:
    cdef const Step* step = code.steps
    cdef const Step* end = step + code.n_steps
    cdef int f, c
    for f in range(STEP_FEATURES):  # the compiler can't know that the first step reads none of these
        for c in range(VECTORS):
            values[f * VECTORS + c] = anything()
    while True:
        run_step(paired, step, at, values)
        step += 1
        if step == end:
            return


cdef inline void advance(Cursor* at) noexcept nogil:
    at.x, at.y = at.x + STEP_FEATURES * PANEL, at.y + STEP_FEATURES * PANEL
    at.weights += STEP_FEATURES


cdef inline vec sum_of_four(const vec* sums) noexcept nogil:
    return (sums[0] + sums[VECTORS]) + (sums[2 * VECTORS] + sums[3 * VECTORS])


cdef void sum_pairwise(bint paired, const Bytecode* code, Cursor* at, Py_ssize_t n, vec* totals) noexcept nogil:
    """Sum the next n features in the order of np.sum, so that each rounding is NumPy's.

    NumPy halves a long run. In a short one it keeps 8 interleaved sums, joins them as a tree, and then adds the rest.
    """
    cdef Py_ssize_t half = n // 16 * 8, whole = n - n % 8, k, i
    cdef vec values[STEP_FEATURES * VECTORS]
    cdef vec sums[8 * VECTORS]
    cdef vec halves[VECTORS]
    cdef vec* part
    cdef Cursor own = at[0]
    cdef int c
    if n > 128:
        sum_pairwise(paired, code, at, half, totals)
        sum_pairwise(paired, code, at, n - half, halves)
        for c in range(VECTORS):
            totals[c] += halves[c]
        return
    for c in range(VECTORS):
        totals[c] = splat(0)
    for k from 0 <= k < n by STEP_FEATURES:
        own.count = n - k
        if paired:
            run_steps(True, code, &own, values)
        else:
            run_steps(False, code, &own, values)
        advance(&own)
        if k >= whole:
            for i in range(STEP_FEATURES):
                for c in range(VECTORS):
                    totals[c] += values[i * VECTORS + c] if k + i < n else splat(0)
            continue
        part = sums + k % 8 * VECTORS
        for i in range(STEP_FEATURES * VECTORS):
            part[i] = values[i] if k < 8 else part[i] + values[i]
        if k + STEP_FEATURES == whole:
            for c in range(VECTORS):
                totals[c] = sum_of_four(sums + c) + sum_of_four(sums + 4 * VECTORS + c)
    at[0] = own


cdef void run_rows_pairwise(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """It is apart from `run_rows`, where a call would slow every other term."""
    cdef const Bytecode* code = &reduction.bytecode
    cdef Cursor at = Cursor(NULL, NULL, NULL, NULL, code.register_bytes, panels.scratch, 0)
    cdef Py_ssize_t row, column
    cdef vec totals[VECTORS]
    cdef int c
    for row in range(panels.n_rows):
        for column from 0 <= column < panels.n_columns by PANEL:
            at.x = panels.x + row // PANEL * PANEL * panels.x_width + row % PANEL
            at.y, at.weights = panels.y + column * panels.y_width, <const real*>reduction.weights
            at.own = <char*>(panels.out + row * panels.stride + column)
            sum_pairwise(panels.paired, code, &at, code.n_features, totals)
            for c in range(VECTORS):
                store(<real*>at.own + c * LANES, totals[c])


cdef inline void run_rows(
    bint paired, const Reduction* reduction, const Panels* panels, const real* factors, double* out
) noexcept nogil:
    cdef const Bytecode* code = &reduction.bytecode
    cdef Py_ssize_t d = code.n_features, stride = panels.stride, row, column, k
    cdef Cursor at = Cursor(NULL, NULL, NULL, NULL, code.register_bytes, panels.scratch, 0)
    cdef vec* totals = <vec*>slot(&at, code.n_slots)
    cdef Fold fold = code.fold
    cdef vec values[STEP_FEATURES * VECTORS]
    cdef const real* x
    for k in range(d + STEP_FEATURES if fold == Fold.BY_ROW else 2 * VECTORS):
        totals[k] = neutral(fold)
    for row in range(panels.n_rows):
        x = panels.x + row // PANEL * PANEL * panels.x_width + row % PANEL
        for column from 0 <= column < panels.n_columns by PANEL:
            if panels.destination.cells != NULL:
                fetch_destination(panels.destination, 1, row, column)
            at.x, at.y, at.weights = x, panels.y + column * panels.y_width, <const real*>reduction.weights
            at.own = <char*>(panels.out + row * stride + column)
            for k from 0 <= k < d by STEP_FEATURES:
                at.count = d - k
                run_steps(paired, code, &at, values)
                if fold == Fold.SUM:
                    fold_values(Fold.SUM, &at, k, values, totals)
                elif fold == Fold.BY_ROW:
                    add_products(values, factors + row * stride + column, totals + k)
                elif fold == Fold.PRODUCT:
                    fold_values(Fold.PRODUCT, &at, k, values, totals)
                elif fold == Fold.GREATEST:
                    fold_values(Fold.GREATEST, &at, k, values, totals)
                else:
                    store_values(values, <real*>totals)
                    write_by_pair(<real*>totals, panels.n_columns, min(at.count, <Py_ssize_t>STEP_FEATURES), out + k, d)
                advance(&at)
        for k in range(d if fold == Fold.BY_ROW else 0):
            out[row * d + k] += sum_lanes(totals[k])
            totals[k] = splat(0)


cdef void interpret(const Reduction* reduction, const Panels* panels, const real* factors, double* out) noexcept nogil:
    """Only a sum by row reads the `factors`, and only a leaf that isn't reduced writes to `out`."""
    if sizeof(real) == sizeof(float):  # a program refuses that type, and leaving it out shortens the build
        return
    if reduction.bytecode.fold == Fold.PAIRWISE:
        run_rows_pairwise(reduction, panels)
    elif panels.paired:
        run_rows(True, reduction, panels, factors, out)
    else:
        run_rows(False, reduction, panels, factors, out)


cdef void term_interpreted(const Reduction* reduction, const Panels* panels) noexcept nogil:
    interpret(reduction, panels, panels.out, <double*>panels.scratch)
