# A term that the table lacks, as a list of steps. Each step changes a whole register tile of one feature's values,
# which stay in the registers, so choosing the step costs little beside its arithmetic.

cdef enum Form:
    HELD     # the values in the registers
    ROW      # one number for each row
    WEIGHTS  # one number for all
    BLOCK    # a panel's width of numbers for each row


# Where a place is for one register tile.
cdef struct Address:
    real* cells
    Py_ssize_t per_feature, per_row


cdef inline vec operand(
    Form form, bint paired, const real* cells, Py_ssize_t per_row, const vec* values, int r, int c
) noexcept nogil:
    if form == Form.HELD:
        return values[r * VECTORS + c]
    if form == Form.ROW:
        return left(cells, paired, r, c)
    return splat(cells[0]) if form == Form.WEIGHTS else load(cells + r * per_row + c * LANES)


cdef inline void combine(
    Op op, double a, double b, Form s_form, Form t_form, int n_rows, bint paired, const Step* step,
    const Address* addresses, Py_ssize_t k, vec* values,
) noexcept nogil:
    cdef const Address* s = addresses + step.place
    cdef const Address* t = addresses + step.other
    cdef const real* s_cells = s.cells + k * s.per_feature
    cdef const real* t_cells = t.cells + k * t.per_feature
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            values[r * VECTORS + c] = apply(
                op, operand(s_form, paired, s_cells, s.per_row, values, r, c),
                operand(t_form, paired, t_cells, t.per_row, values, r, c), splat(a), splat(b),
            )


cdef inline void store_values(int n_rows, const vec* values, real* cells) noexcept nogil:
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            store(cells + r * PANEL + c * LANES, held(values[r * VECTORS + c]))


cdef inline void call(int n_rows, const Step* step, const Address* addresses, vec* values) noexcept nogil:
    """An operation such as exp needs the registers for itself, so it works on a slot. It may read a second one."""
    cdef real* cells = addresses[step.place].cells
    cdef Operands operands = Operands(cells, addresses[step.other].cells, 1, n_rows * PANEL, cells, 0)
    cdef int r, c
    store_values(n_rows, values, cells)
    map_operation(&step.operation, &operands)
    for r in range(n_rows):
        for c in range(VECTORS):
            values[r * VECTORS + c] = held(load(cells + r * PANEL + c * LANES))


cdef inline vec folded(Fold fold, vec total, vec value) noexcept nogil:
    return total + value if fold == Fold.SUM else total * value if fold == Fold.PRODUCT else vgreatest(value, total)


cdef inline void fold_values(Fold fold, int n_rows, const vec* values, vec* totals) noexcept nogil:
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            totals[r * VECTORS + c] = held(folded(fold, totals[r * VECTORS + c], values[r * VECTORS + c]))


cdef inline void run_steps(
    int n_rows, bint paired, const Bytecode* code, const Address* addresses, Py_ssize_t first, Py_ssize_t last,
    vec* totals, const real* factors, Py_ssize_t stride,
) noexcept nogil:
    """Compute the features first..last of one register tile, and fold each into the totals."""
    cdef vec values[DOT_ROWS * VECTORS]
    cdef const Step* end = code.steps + code.n_steps
    cdef const Step* step
    cdef Fold fold = code.fold
    cdef Py_ssize_t k
    cdef vec total
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            values[r * VECTORS + c] = splat(0)
    for k in range(first, last):
        step = code.steps
        while step < end:
            run_step(n_rows, paired, step, addresses, k, values)
            step += 1
        if fold == Fold.SUM:
            fold_values(Fold.SUM, n_rows, values, totals)
        elif fold == Fold.PRODUCT:
            fold_values(Fold.PRODUCT, n_rows, values, totals)
        elif fold == Fold.GREATEST:
            fold_values(Fold.GREATEST, n_rows, values, totals)
        elif paired:
            store_values(1, values, <real*>(totals + (k - first) * VECTORS))
        else:
            for r in range(n_rows):
                total = totals[(k - first) * DOT_ROWS + r]
                for c in range(VECTORS):
                    total += values[r * VECTORS + c] * load(factors + r * stride + c * LANES)
                totals[(k - first) * DOT_ROWS + r] = total


cdef void interpret(
    const Reduction* reduction, const Panels* panels, Py_ssize_t row, Py_ssize_t column, Py_ssize_t first,
    Py_ssize_t last, vec* totals, const real* factors,
) noexcept nogil:
    """The register tile from (row, column) on: of DOT_ROWS rows, unless the panels have only one.

    Only sums by row read the `factors`.
    """
    cdef const Bytecode* code = &reduction.bytecode
    cdef Address* addresses = <Address*>(panels.scratch + code.n_slots * SLOT_BYTES)
    cdef real* x = <real*>panels.x + row // PANEL * PANEL * panels.x_width + row % PANEL
    cdef real* y = <real*>panels.y + column * panels.y_width
    cdef char* own = <char*>(panels.out + row * panels.stride + column)
    cdef Py_ssize_t d = code.n_features, i
    cdef Place place
    for i in range(code.n_places):
        place = code.places[i]
        if place.source == Source.X_ROW:
            addresses[i] = Address(x + place.index * d * PANEL, PANEL, 1)
        elif place.source == Source.Y_ROW:
            addresses[i] = Address(y + place.index * d * PANEL, PANEL, 0)
        elif place.source == Source.WEIGHT:
            addresses[i] = Address(<real*>reduction.weights + place.index * d, 1, 0)
        elif place.source == Source.INPUT:
            addresses[i] = Address(<real*>(own + place.index * code.register_bytes), 0, panels.stride)
        else:
            addresses[i] = Address(<real*>(panels.scratch + place.index * SLOT_BYTES), 0, PANEL)
    if panels.paired:
        run_steps(1, True, code, addresses, first, last, totals, factors, 0)
    elif panels.n_rows == 1:
        run_steps(1, False, code, addresses, first, last, totals, factors, panels.stride)
    else:
        run_steps(DOT_ROWS, False, code, addresses, first, last, totals, factors, panels.stride)


cdef void term_interpreted(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """A register tile is stored only after its last feature, since the result may take an input's register."""
    cdef Fold fold = reduction.bytecode.fold
    cdef Py_ssize_t d = reduction.bytecode.n_features, n_rows = 1 if panels.n_rows == 1 else DOT_ROWS
    cdef Py_ssize_t row, column, first, i, c
    cdef vec neutral = splat(0 if fold == Fold.SUM else 1 if fold == Fold.PRODUCT else -INFINITY)
    cdef vec totals[DOT_ROWS * VECTORS]
    cdef vec later[DOT_ROWS * VECTORS]
    for column from 0 <= column < panels.n_columns by PANEL:
        for row from 0 <= row < panels.n_rows by n_rows:
            if panels.destination.cells != NULL:
                fetch_destination(panels.destination, n_rows, row, column)
            for i in range(DOT_ROWS * VECTORS):
                totals[i] = held(neutral)
            interpret(reduction, panels, row, column, 0, min(d, <Py_ssize_t>FEATURE_BLOCK), totals, panels.out)
            for first from FEATURE_BLOCK <= first < d by FEATURE_BLOCK:
                for i in range(DOT_ROWS * VECTORS):
                    later[i] = neutral
                interpret(reduction, panels, row, column, first, min(first + FEATURE_BLOCK, d), later, panels.out)
                fold_values(fold, DOT_ROWS, later, totals)
            for i in range(n_rows):
                for c in range(VECTORS):
                    store(panels.out + (row + i) * panels.stride + column + c * LANES, held(totals[i * VECTORS + c]))


cdef void add_by_row(
    const Reduction* reduction, const Tile* tile, void* scratch, void* own, void* given, double* sums
) noexcept nogil:
    cdef Panels panels = panels_of(reduction, tile, scratch, own, Destination(NULL, 0))
    cdef Py_ssize_t d = reduction.bytecode.n_features, row, column, first, last, k, r
    cdef real* factors = <real*>given
    cdef vec totals[TOTALS_AT_ONCE * DOT_ROWS]
    next_span(reduction, &panels)
    for row in range(tile.n_rows):
        for column in range(tile.n_columns, tile.stride):  # the padding must add nothing
            factors[row * tile.stride + column] = 0
    for first from 0 <= first < d by TOTALS_AT_ONCE:
        last = min(first + TOTALS_AT_ONCE, d)
        for row from 0 <= row < tile.n_rows by DOT_ROWS:
            for k in range((last - first) * DOT_ROWS):
                totals[k] = splat(0)
            for column from 0 <= column < tile.n_columns by PANEL:
                interpret(reduction, &panels, row, column, first, last, totals, factors + row * tile.stride + column)
            for r in range(min(<Py_ssize_t>DOT_ROWS, tile.n_rows - row)):
                for k in range(first, last):
                    sums[(tile.row + row + r) * d + k] += sum_lanes(totals[(k - first) * DOT_ROWS + r])


cdef void list_features(
    const Reduction* reduction, const int64_t* rows, const int64_t* columns, Py_ssize_t count, void* scratch, void* own,
    double* out,
) noexcept nogil:
    cdef Panels panels = panels_of_pairs(reduction, scratch)
    cdef Py_ssize_t d = reduction.bytecode.n_features, start, first, last, pair, k
    cdef vec values[TOTALS_AT_ONCE * VECTORS]
    cdef real lanes[PANEL]
    for start from 0 <= start < count by PANEL:
        pack_pairs(reduction, rows, columns, start, count, &panels, <real*>own)
        for first from 0 <= first < d by TOTALS_AT_ONCE:
            last = min(first + TOTALS_AT_ONCE, d)
            interpret(reduction, &panels, 0, 0, first, last, values, panels.out)
            for k in range(first, last):
                store_values(1, values + (k - first) * VECTORS, lanes)
                for pair in range(min(<Py_ssize_t>PANEL, count - start)):
                    out[(start + pair) * d + k] = lanes[pair]
