# Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005): each step raises one
# variable and lowers another by as much.

cdef enum:
    ENTRIES_AHEAD = 128  # to prefetch, since a large matrix is not in the cache
    HEAD_START = 384  # the variables that the leader sweeps while its word is on the way to a helper, and back
    PATIENCE = 10_000  # how often a helper looks for a new sweep, before it checks for Ctrl-C and yields


cdef inline Py_ssize_t last_largest(vec values, vec starts, double* largest) noexcept nogil:
    """The index of the maximum, from each lane's best and its vector's start. The last tie wins, as in LIBSVM."""
    cdef real each[LANES]
    cdef real places[LANES]
    cdef real best = -INFINITY, chosen = -1
    cdef int lane
    store(each, values)
    store(places, starts)
    for lane in range(LANES):
        best = max(best, each[lane])
    for lane in range(LANES):
        chosen = max(chosen, places[lane] + lane if each[lane] == best else -1)
    largest[0] = best
    return <Py_ssize_t>chosen


cdef inline Choice take_step(
    const Dual* dual, const Sweep* sweep, real* residuals, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Bring the residuals up to date with a step, and choose the i of the maximal violating pair."""
    cdef const real* raised = <real*>sweep.raised
    cdef const real* lowered = <real*>sweep.lowered
    cdef const real* to_rise = <real*>dual.to_rise
    cdef vec residual, gradient, steps = splat(sweep.step)
    cdef vec best = splat(-INFINITY), start = splat(first), chosen = start
    cdef Py_ssize_t k
    cdef Choice choice = Choice(0, 0, 0, 0, 0)
    for k from first <= k < stop by LANES:
        prefetch_near(lowered + k + ENTRIES_AHEAD)
        residual = load(residuals + k) - steps * (load(raised + k) - load(lowered + k))
        store(residuals + k, residual)
        gradient = residual + load(to_rise + k)
        chosen, best = vmax(chosen, if_less(gradient, best, splat(0), start)), vmax(best, gradient)
        start += splat(LANES)
    choice.index = last_largest(best, chosen, &choice.score)
    return choice


cdef inline Choice find_partner(
    const Dual* dual, const Sweep* sweep, const real* residuals, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Choose the j with which i lowers the objective most. A pair lowers it by slope^2 / (2 curvature)."""
    cdef const real* row = <real*>sweep.raised
    cdef const real* to_fall = <real*>dual.to_fall
    cdef const real* diagonal = <real*>dual.diagonal
    cdef vec gradient = splat(sweep.max_gradient), own = splat(sweep.own_diagonal)
    # A smaller curvature counts as `flat`. Slopes are in units of the last violation, so that squares can't overflow.
    cdef vec flat = splat(max(1e-12 * fabs(sweep.own_diagonal), 1e-250)), unit = splat(1 / sweep.violation)
    cdef vec slope, score, steepest = splat(0), best = splat(0), start = splat(first), chosen = start
    cdef Py_ssize_t k
    cdef Choice choice = Choice(0, 0, 0, 0, 0)
    for k from first <= k < stop by LANES:
        prefetch_near(row + k + ENTRIES_AHEAD)
        slope = vmax(splat(0), gradient - (load(residuals + k) + load(to_fall + k)))
        steepest = vmax(steepest, slope)
        slope *= unit
        score = slope * slope / vmax(flat, own + load(diagonal + k) - splat(2) * load(row + k))
        chosen, best = vmax(chosen, if_less(score, best, splat(0), start)), vmax(best, score)
        start += splat(LANES)
    last_largest(steepest, chosen, &choice.violation)
    choice.index = last_largest(best, chosen, &choice.score)
    if choice.score > 0:
        choice.residual, choice.entry = residuals[choice.index], row[choice.index]
    return choice


cdef inline Choice sweep_over(
    const Dual* dual, const Sweep* sweep, double* residuals, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    if sweep.lowered == NULL:
        return find_partner(dual, sweep, <real*>residuals, first, stop)
    return take_step(dual, sweep, <real*>residuals, first, stop)


cdef inline Py_ssize_t start_of(const Dual* dual, Py_ssize_t share) noexcept nogil:
    cdef Py_ssize_t extra = min(HEAD_START, dual.stride // 4) // MAX_LANES, rest = dual.stride // MAX_LANES - extra
    return (extra + rest * share // dual.n_shares) * MAX_LANES if share else 0


cdef inline double* residuals_of(const Dual* dual, Py_ssize_t share) noexcept nogil:
    return dual.shared_residuals + share * dual.shared_stride


cdef inline double residual_at(const Dual* dual, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t share = 0
    if dual.n_shares < 2:
        return dual.residuals[i]
    while start_of(dual, share + 1) <= i:
        share += 1
    return residuals_of(dual, share)[i]


cdef Choice sweep_share(const Dual* dual, Py_ssize_t share) noexcept nogil:
    cdef double* residuals = residuals_of(dual, share)
    return sweep_over(dual, &dual.team.sweep, residuals, start_of(dual, share), start_of(dual, share + 1))


cdef Choice sweep_as_team(Dual* dual, const Sweep* sweep) noexcept nogil:
    """The last tie wins here too, so the choice is the same for any number of shares."""
    cdef Py_ssize_t number = dual.team.n_sweeps + 1, looks_left = 0 if dual.lacks_help else PATIENCE // 4, index
    cdef Share* share
    cdef double violation
    dual.team.sweep, dual.lacks_help = sweep[0], False
    counter_write(&dual.team.n_sweeps, number)
    cdef Choice best = sweep_share(dual, 0)
    for index in range(1, dual.n_shares):
        share = dual.team.shares + index
        while counter_read(&share.finished) != number:
            looks_left -= 1
            if looks_left < 0 and counter_claim(&share.claimed, number):
                share.choice, dual.lacks_help = sweep_share(dual, index), True
                break
        violation = max(best.violation, share.choice.violation)
        if share.choice.score >= best.score:
            best = share.choice
        best.violation = violation
    return best


cdef void help_with_sweeps(const Dual* dual, Py_ssize_t index) noexcept nogil:
    cdef Share* share = dual.team.shares + index
    cdef Py_ssize_t number, latest = 0, _
    for _ in range(PATIENCE):
        number = counter_read(&dual.team.n_sweeps)
        if number != latest and counter_claim(&share.claimed, number):
            counter_write(&share.finished, 0)  # to own its cache line by the time of the answer
            share.choice = sweep_share(dual, index)
            counter_write(&share.finished, number)
        latest = number


cdef inline Choice sweep_all(Dual* dual, Sweep sweep) noexcept nogil:
    if dual.n_shares > 1:
        return sweep_as_team(dual, &sweep)
    return sweep_over(dual, &sweep, dual.residuals, 0, dual.stride)


cdef inline Py_ssize_t update_and_select_i(Dual* dual, Py_ssize_t i, Py_ssize_t j, double step) noexcept nogil:
    cdef Choice choice = sweep_all(dual, Sweep(matrix_row(dual, i), matrix_row(dual, j), step, 0, 0, 0))
    dual.max_gradient = choice.score
    return choice.index


cdef inline Choice select_j(Dual* dual, Py_ssize_t i) noexcept nogil:
    cdef Sweep sweep = Sweep(matrix_row(dual, i), NULL, 0, dual.max_gradient, dual.diagonal[i], dual.violation)
    cdef Choice choice = sweep_all(dual, sweep)
    dual.violation = choice.violation
    return choice


cdef inline Py_ssize_t take_steps(Dual* dual, Py_ssize_t max_steps) noexcept nogil:
    cdef Py_ssize_t count, best, j, i = update_and_select_i(dual, 0, 0, 0)
    cdef double* values = dual.coefficients
    cdef double ceiling, floor, curvature, step, room_above, room_below
    cdef Choice partner
    for count in range(max_steps):
        if not fabs(dual.max_gradient) < INFINITY:
            return count
        partner = select_j(dual, i)
        if not (partner.score > 0 and dual.violation > dual.tolerance):
            return count
        j = partner.index
        # The penalty on a coefficient's size has a corner at 0, so a step stops there.
        ceiling, floor = 0 if values[i] < 0 else dual.upper[i], 0 if values[j] > 0 else dual.lower[j]
        room_above, room_below = ceiling - values[i], values[j] - floor
        curvature = dual.diagonal[i] + dual.diagonal[j] - 2 * partner.entry
        step = min(room_above, room_below)
        if curvature > 0:
            step = min(step, (dual.max_gradient - (partner.residual + dual.to_fall[j])) / curvature)
        set_coefficient(dual, i, ceiling if step == room_above else min(values[i] + step, ceiling))
        set_coefficient(dual, j, floor if step == room_below else max(values[j] - step, floor))
        if not step < INFINITY:
            return count
        best = update_and_select_i(dual, i, j, step)
        # A step that met no bound leaves its two gradients equal. If rounding chose between them, the last bits of the
        # kernel's values would decide the path, and so the result would depend on the input's layout.
        if (best == i or best == j) and step < min(room_above, room_below):
            best = max(i, j)
            dual.max_gradient = residual_at(dual, best) + dual.to_rise[best]
        i = best
    return max_steps


cdef Py_ssize_t optimize_pairs(Dual* dual, Py_ssize_t max_steps) noexcept nogil:
    cdef Py_ssize_t n_shares = dual.n_shares if dual.n_shares > 1 else 0, share, first, count
    for share in range(n_shares):
        first = start_of(dual, share)
        memcpy(residuals_of(dual, share) + first, dual.residuals + first, (start_of(dual, share + 1) - first) * 8)
    count = take_steps(dual, max_steps)
    for share in range(n_shares):
        first = start_of(dual, share)
        memcpy(dual.residuals + first, residuals_of(dual, share) + first, (start_of(dual, share + 1) - first) * 8)
    return count
