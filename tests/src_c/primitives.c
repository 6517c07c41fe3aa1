/* src_c against C's operators and the long double math library. It needs no Python, so it runs on any target. */
#include <stdio.h>

#include "bits.h"
#include "blocking.h"
#include "cpu.h"
#include "parallel.h"
#include "piecewise.h"
#include "transpose.h"
#include "vector_math.h"

static int failures;

#define CHECK(condition) \
    if (!(condition) && ++failures <= 20) printf("line %d: %s\n", __LINE__, #condition)

static real lane_of(vec v, int lane) {
    real lanes[LANES];
    store(lanes, v);
    return lanes[lane];
}

static long double uniform(long double low, long double high) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return low + (high - low) * (state >> 11) * 0x1p-53L;
}

static void check_lanes(void) {
    /* Few distinct values, so that ties are common. The loads start at every alignment. */
    real cells[4 * LANES];
    for (int i = 0; i < 4 * LANES; i++) cells[i] = floorl(uniform(-3, 4));
    for (int offset = 0; offset < LANES; offset++) {
        const real *p = cells + offset, *q = p + LANES;
        vec a = load(p), b = load(q), yes = splat(7), no = splat(9);
        CHECK(lanes_at_most(a, a) == ALL_LANES);
        for (int lane = 0; lane < LANES; lane++) {
            real x = p[lane], y = q[lane];
            CHECK(lane_of(a, lane) == x);
            CHECK(lane_of(vabs(a), lane) == fabsl(x));
            CHECK(lane_of(vmin(a, b), lane) == fminl(x, y));
            CHECK(lane_of(vmax(a, b), lane) == fmaxl(x, y));
            CHECK(lane_of(vabs_capped(a, splat(2)), lane) == fminl(fabsl(x), 2));
            CHECK(lane_of(vabs_floored(a, splat(2)), lane) == fmaxl(fabsl(x), 2));
            CHECK(lane_of(if_less(a, b, yes, no), lane) == (x < y ? 7 : 9));
            CHECK(lane_of(if_equal(a, b, yes, no), lane) == (x == y ? 7 : 9));
            CHECK((lanes_at_most(a, b) >> lane & 1) == (x <= y));
            CHECK((lanes_below(a, b) >> lane & 1) == (x < y));
            CHECK(lane_of(vsqrt(a * a), lane) == fabsl(x));
        }
    }
}

static void check_transpose(void) {
    real cells[LANES][COLUMNS + 1];
    const real *rows[LANES];
    vec columns[COLUMNS];
    for (int row = 0; row < LANES; row++) {
        for (int column = 0; column <= COLUMNS; column++) cells[row][column] = 100 * row + column;
        rows[row] = cells[row];
    }
    load_columns(rows, 1, columns);
    for (int row = 0; row < LANES; row++)
        for (int column = 0; column < COLUMNS; column++) CHECK(lane_of(columns[column], row) == 100 * row + column + 1);

    vec vectors[LANES];
    real counting[2 * LANES];
    for (int i = 0; i < 2 * LANES; i++) counting[i] = i;
    for (int i = 0; i < LANES; i++) vectors[i] = load(counting + i);
    vec sums = sum_each(vectors);
    for (int i = 0; i < LANES; i++) CHECK(lane_of(sums, i) == LANES * i + LANES * (LANES - 1) / 2);
}

static void check_piecewise(void) {
    /* From 1 to 1.125: a line, a cell that is split into the constants 0 to 15, and the last cell. */
    double table[4 + 16][COEFFICIENTS] = {{1, 1.125}, {5, 32}, {NAN, 3}, {7}};
    for (int part = 0; part < 16; part++) table[4 + part][0] = part;
    CHECK(piecewise_at(table[0], 0) == 4 && piecewise_at(table[0], 1 + 3.0 / 64) == 5.5);
    CHECK(piecewise_at(table[0], 1.0625 + 9.5 / 256) == 9 && piecewise_at(table[0], INFINITY) == 7);
    uint64_t cells[LANES];
    vec u = vlocate(splat(1 + 3.0 / 64), 1, 1.125, cells);
    real value = lane_of(vpiecewise(table[0], cells, u), LANES - 1);
    CHECK(KCORE_REAL == 64 ? value == 5.5 : isnan(value));
    u = vlocate(splat(NAN), 1, 1.125, cells); /* which must stay inside the table */
    value = lane_of(vpiecewise(table[0], cells, u), 0);
    CHECK(KCORE_REAL == 64 ? value == 7 : isnan(value));
}

static real decayed(real s, double rate) {
    vec values[2] = {splat(0), splat(s)};
    vdecay(values, 2, decay_at(rate));
    return lane_of(values[0], 0) == 1 ? lane_of(values[1], LANES - 1) : -1;
}

static long double decayed_fraction(real s, double rate) {
    vec above[2] = {splat(0), splat(s)}, below[2];
    vdecay_fraction(above, below, 2, decay_at(rate));
    if (lane_of(above[0], 0) != lane_of(below[0], 0)) return -1;
    return (long double)lane_of(above[1], LANES - 1) / lane_of(below[1], LANES - 1);
}

#define AT(function, x) lane_of(function(splat(x)), LANES - 1)

static int is_close(long double value, long double exact, long double scale) {
    return fabsl(value - exact) <= 3 * REAL_EPSILON * fabsl(scale);
}

static void check_functions(void) {
    long double range = sizeof(real) == 4 ? 85 : 700;
    real power = uniform(-range, range), small = uniform(-4, 4), positive = expl(power), square = expl(power / 2);
    CHECK(is_close(AT(vexp, power), expl(power), expl(power)));
    CHECK(is_close(AT(vexp_nonpositive, -fabsl(power)), expl(-fabsl(power)), expl(-fabsl(power))));
    /* The rounding of the rate counts as that of s does, in proportion to the exponent. */
    CHECK(is_close(decayed(fabsl(power), -1), expl(-fabsl(power)), expl(-fabsl(power)) * (1 + fabsl(power) / 3)));
    CHECK(is_close(decayed(fabsl(small), -0.25), expl(-fabsl(small) / 4), expl(-fabsl(small) / 4)));
    long double far = expl(-fabsl(power)), near = expl(-fabsl(small) / 4);
    CHECK(is_close(decayed_fraction(fabsl(power), -1), far, far * (1 + fabsl(power) / 3)));
    CHECK(is_close(decayed_fraction(fabsl(small), -0.25), near, near));
    CHECK(is_close(AT(vlog, positive), logl(positive), logl(positive)));
    CHECK(is_close(AT(vlog1p, positive), log1pl(positive), log1pl(positive)));
    CHECK(is_close(AT(vtanh, small), tanhl(small), tanhl(small)));
    CHECK(is_close(AT(vcospi, power), cosl(acosl(-1) * fmodl(power, 2)), 1));
    CHECK(is_close(AT(vsqrt, square), sqrtl(square), sqrtl(square)));
}

static void check_ends(void) {
    CHECK(AT(vexp, 0) == 1 && AT(vexp, -INFINITY) == 0 && AT(vexp, INFINITY) == INFINITY);
    CHECK(decayed(INFINITY, -1) == 0 && decayed(1e30, -3) == 0 && decayed(1e30, -0.0) == 1 && isnan(decayed(NAN, -1)));
    CHECK(decayed_fraction(INFINITY, -1) == 0 && decayed_fraction(1e30, -3) == 0);
    CHECK(AT(vlog, 1) == 0 && AT(vlog, 0) == -INFINITY && isnan(AT(vlog, -1)));
    CHECK(AT(vtanh, INFINITY) == 1 && AT(vcospi, 1) == -1 && AT(vsqrt, 0) == 0);
    CHECK(isnan(AT(vexp, NAN)) && isnan(AT(vlog, NAN)) && isnan(AT(vtanh, NAN)) && isnan(AT(vcospi, NAN)));
    CHECK(isnan(lane_of(vmin(splat(1), splat(NAN)), 0)) && isnan(lane_of(vmax(splat(1), splat(NAN)), 0)));
    CHECK(isnan(lane_of(vleast(splat(NAN), splat(1)), 0)) && isnan(lane_of(vgreatest(splat(NAN), splat(1)), 0)));
    CHECK(lanes_at_most(splat(NAN), splat(INFINITY)) == 0 && lanes_below(splat(NAN), splat(INFINITY)) == 0);
}

static void check_scalars(void) {
    ptrdiff_t counter = 5;
    CHECK(counter_add(&counter, 2) == 5 && counter_read(&counter) == 7);
    CHECK(lowest_bit(UINT64_C(0x50) << 56) == 60 && count_bits(UINT64_MAX - 1) == 63);
    CHECK(48 % PANEL == 0 && 768 % FEATURE_BLOCK == 0 && PANEL % DOT_ROWS == 0 && PANEL % LIGHT_ROWS == 0);
    CHECK(2 * (int)VECTORS <= MOST_CHAINS && LOCATED_AT_ONCE % PANEL == 0 && FEATURE_BLOCK % FRACTION_GROUP == 0);
    CHECK(powl(TINY, FRACTION_GROUP) >= REAL_MIN);

    restore_float_mode(flush_subnormals());
    volatile double least = DBL_MIN;
    CHECK(least / 2 > 0);
}

int main(void) {
    for (int round = 0; round < 100; round++) check_lanes();
    for (int round = 0; round < 5000; round++) check_functions();
    check_transpose();
    check_piecewise();
    check_ends();
    check_scalars();
    return failures > 0;
}
