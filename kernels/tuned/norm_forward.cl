// All five norms: y = (x − mean)/√(var + eps)·weight + bias.
//
// If a team can take a whole set, norm_forward does everything in one launch. A few long
// sets would leave most of the device idle, so they are cut into chunks: norm_measure finds
// each chunk's moments, merge.cl joins them, and norm_apply writes y. Batch norm in
// inference has its statistics already, and needs norm_apply alone.
//
// With RESIDUAL, x stands for x + residual, and the pass that writes y saves that as `sum`.

#include "moments.cl"

// The last three are for batch norm's running statistics. `correction` is n/(n − 1) where the
// stored variance is the unbiased one.
typedef struct { real eps, scale, low, high, keep, momentum, correction; } Formula;

typedef struct {
    Entries old_mean, old_var;
    global real *new_mean, *new_var;  // absent unless batch norm is training
} RunningStats;

#define NORM_ARGUMENTS                                                                   \
    Plan p, Formula f,                                                                   \
    global const element *APART x, Rows x_rows, global const element *APART residual,    \
    global result *APART y, Rows y_rows, global element *APART sum,                      \
    global const parameter *weight, global const parameter *bias,                        \
    global const parameter *old_mean, global const parameter *old_var,                   \
    global real *new_mean, global real *new_var

INLINE void update_running(RunningStats to, Formula f, idx channel, real mean, real var) {
    real stored_var = var * f.correction;
    to.new_mean[channel] = f.keep * read_entry(to.old_mean, channel) + f.momentum * mean;
    to.new_var[channel] = f.keep * read_entry(to.old_var, channel) + f.momentum * stored_var;
}

// Comparisons, because fmin and fmax would turn a NaN into a bound.
INLINE vec scaled_and_clamped(vec y, Formula f) {
    y *= f.scale;
    y = y < f.low ? (vec)f.low : y;
    return y > f.high ? (vec)f.high : y;
}

INLINE void normalise(Input *x, Plan p, Tile tile, Formula f, vec mean, vec var,
                      global const parameter *weight, global const parameter *bias,
                      global result *y, Rows y_rows, global element *sum) {
    Table gamma = table(ENTRIES(weight), p.weight_of, WEIGHTS, tile, 1);
    Table beta = table(ENTRIES(bias), p.weight_of, WEIGHTS, tile, 0);
    vec rstd = rstd_of(var + f.eps);
    bool plain = PLAIN || (f.scale == 1 && f.low == -INFINITY && f.high == INFINITY);
    LAST_PASS(t, tile) {
        Span at = my_span(p, tile, t);
        vec input = take(x, t, at), x_hat = (input - mean) * rstd;
        if (RESIDUAL) write_elements(sum + at.i, at.n, as_stored(input));
        vec value = x_hat * at_span(gamma, at) + at_span(beta, at);
        store(y, y_rows, at, plain ? value : scaled_and_clamped(value, f));
    }
}

GROUP kernel void norm_forward(NORM_ARGUMENTS, global real *means, global real *vars) {
    p = BUILT_IN_PLAN;
    MEET(team);  // the items that share a set
    Tile tile = my_tile(p, FORWARDS);  // its elements
    Input input = {x, x_rows, residual, RESIDUAL};
    hold(&input, p, tile);  // load my share
    // All must add before any can write.
    Moments m = measure(&input, p, tile, &team);
    vec mean = broadcast(m.mean), var = broadcast(m.var);
    save_for_set(means, p, tile, mean);
    save_for_set(vars, p, tile, var);
    normalise(&input, p, tile, f, mean, var, weight, bias, y, y_rows, sum);
    if (!new_mean) return;
    RunningStats running = {ENTRIES(old_mean), ENTRIES(old_var), new_mean, new_var};
    EACH_SUM(j, tile)
        update_running(running, f, entry(p.set_of, tile.first + j),
                       LANE(real, mean, j), LANE(real, var, j));
}

GROUP kernel void norm_measure(Plan p, global const element *x, Rows x_rows,
                               global const element *residual,
                               global real *counts, global piece *means, global piece *vars) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, FORWARDS);
    Input input = {x, x_rows, residual, RESIDUAL};
    hold(&input, p, tile);
    Moments m = measure(&input, p, tile, &team);
    if (tile.first == 0 && tile.lanes && MEMBER == 0) counts[tile.chunk] = tile.elements;
    save_piece(means, p, tile, broadcast(m.mean));
    save_piece(vars, p, tile, broadcast(m.var));
}

GROUP kernel void norm_apply(NORM_ARGUMENTS,
                             global const statistic *means, global const statistic *vars) {
    p = BUILT_IN_PLAN;
    Tile tile = my_tile(p, BACKWARDS);
    Input input = {x, x_rows, residual, RESIDUAL};
    hold(&input, p, tile);
    vec mean = for_tile(ENTRIES(means), p.set_of, tile, 0);
    vec var = for_tile(ENTRIES(vars), p.set_of, tile, 1);
    normalise(&input, p, tile, f, mean, var, weight, bias, y, y_rows, sum);
    if (!new_mean) return;
    RunningStats running = {ENTRIES(old_mean), ENTRIES(old_var), new_mean, new_var};
    EACH_ENTRY(c, number_of_weights(p))
        update_running(running, f, c, read_entry(ENTRIES(means), c), read_entry(ENTRIES(vars), c));
}
