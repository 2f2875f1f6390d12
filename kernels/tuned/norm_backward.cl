// The gradients of all five norms. With g = dy·weight, rstd = 1/√(var + eps), x̂ = (x − mean)·rstd:
//
//   dx = rstd·(g − mean(g) − x̂·mean(g·x̂))     dweight = Σ dy·x̂     dbias = Σ dy
//
// norm_backward takes whole sets. Long sets go through norm_gradient_sums, merge.cl and
// norm_gradient_apply. Where a tile has one weight, it stays outside the sums, which are
// then that tile's share of dbias and dweight as well. Elsewhere these come from column_sums.cl,
// or from norm_parameter_sums. Nothing is added atomically, so the same input gives the same bits.

#include "moments.cl"

typedef struct {
    real eps, n;
    real through_mean, through_var;  // 1 if dx has that term, else 0
} Formula;

typedef struct { vec g, g_x_hat; } Sums;

#define GRADIENT_ARGUMENTS                                                    \
    Plan p, Formula f, global const element *x, Rows x_rows,                  \
    global const element *residual, global const element *dy, Rows dy_rows,   \
    global const parameter *weight,                                           \
    global const statistic *means, global const statistic *vars

#define LOAD_TILE(tile)                                                  \
    Input xs = {x, x_rows, residual, RESIDUAL}, dys = {dy, dy_rows};     \
    hold(&xs, p, tile);                                                  \
    hold(&dys, p, tile);                                                 \
    Table gamma = table(ENTRIES(weight), p.weight_of, WEIGHTS, tile, 1); \
    Table mean = table(ENTRIES(means), p.set_of, STATS, tile, 0);        \
    Table var = table(ENTRIES(vars), p.set_of, STATS, tile, 1)

INLINE Sums gradient_sums(Input *x, Input *dy, Plan p, Tile tile, Formula f,
                          Table gamma, Table mean, Table var, Team *team) {
    sums sum_g = 0, sum_gx = 0;
    vec fixed_rstd = rstd_of(var.fixed + f.eps);
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        vec rstd = STATS == FIXED ? fixed_rstd : rsqrt(at_span(var, at) + f.eps);
        vec g = take(dy, t, at) * (WEIGHTS == FIXED ? (vec)1 : at_span(gamma, at));
        vec x_hat = (take(x, t, at) - at_span(mean, at)) * rstd;
        sum_g = add(sum_g, CONVERT(ACC, g), at);
        sum_gx = add(sum_gx, CONVERT(ACC, g * x_hat), at);
    }
    vec g = broadcast(tile_sum(team, sum_g)), gx = broadcast(tile_sum(team, sum_gx));
    return (Sums){g, gx};
}

INLINE vec dx_of(vec g, vec x_hat, vec rstd, Sums sum, Formula f) {
    vec mean_g = f.through_mean != 0 ? sum.g * (1 / f.n) : (vec)0;
    vec mean_gx = sum.g_x_hat * (1 / f.n);
    return rstd * (f.through_var != 0 ? g - mean_g - x_hat * mean_gx : g);
}

INLINE void write_dx(Input *x, Input *dy, Plan p, Tile tile, Formula f,
                     Table gamma, vec mean, vec rstd, Sums sum, global result *dx) {
    LAST_PASS(t, tile) {
        Span at = my_span(p, tile, t);
        vec g = take(dy, t, at) * at_span(gamma, at), x_hat = (take(x, t, at) - mean) * rstd;
        write_results(dx + at.i, at.n, narrow(dx_of(g, x_hat, rstd, sum, f)));
    }
}

typedef struct { real g, g_x_hat; } TeamSums;

// A row's lanes all hold the same sum. A column's each have their own.
INLINE real over_lanes(vec v) {
    real sum = 0;
    EACH_LANE(j) if (COLUMNS || j == 0) sum += LANE(real, v, j);
    return sum;
}

// With SET_IN_GROUP a work-group has one set of group norm, and each team some of its channels.
INLINE Sums across_channels(Sums mine, local TeamSums *teams) {
    if (MEMBER == 0) teams[MY_TEAM] = (TeamSums){over_lanes(mine.g), over_lanes(mine.g_x_hat)};
    barrier(CLK_LOCAL_MEM_FENCE);
    real g = 0, g_x_hat = 0;
    UNROLL for (int team = 0; team < TEAMS; team++) {
        g += teams[team].g;
        g_x_hat += teams[team].g_x_hat;
    }
    return (Sums){(vec)g, (vec)g_x_hat};
}

#include "column_sums.cl"

GROUP kernel void norm_backward(GRADIENT_ARGUMENTS, global result *APART dx,
                                global piece *dbias_pieces, global piece *dweight_pieces) {
    p = BUILT_IN_PLAN;
    MEET(team);
    local TeamSums team_sums[SET_IN_GROUP ? TEAMS : 1];
#if COLUMN_SUMS
    local share meeting[TEAM * TEAMS];
    ColumnSums column_sums = {dbias_pieces, dweight_pieces};
#endif
    idx rounds = COLUMN_SUMS ? my_rounds(p) : 1;
    for (idx round = 0; round < rounds; round++) {
        Tile tile = my_tile(p, FORWARDS * p.rounds + round);
        LOAD_TILE(tile);
#if COLUMN_SUMS
        if (round + 1 < rounds)
            look_ahead(x, dy, p, my_tile(p, FORWARDS * p.rounds + round + 1));
#endif
#if MEASURE
        Moments m = measure(&xs, p, tile, &team);
        mean.fixed = broadcast(m.mean), var.fixed = broadcast(m.var);
#endif
        vec rstd = rstd_of(var.fixed + f.eps);
        Sums sum = gradient_sums(&xs, &dys, p, tile, f, gamma, mean, var, &team);
        if (WEIGHTS == FIXED) {
            save_piece(dbias_pieces, p, tile, sum.g);
            save_piece(dweight_pieces, p, tile, sum.g_x_hat);
            sum = (Sums){sum.g * gamma.fixed, sum.g_x_hat * gamma.fixed};
        }
        if (SET_IN_GROUP) sum = across_channels(sum, team_sums);
        write_dx(&xs, &dys, p, tile, f, gamma, mean.fixed, rstd, sum, dx);
#if COLUMN_SUMS
        add_row(&column_sums, &xs, &dys, p, tile, mean.fixed, rstd, round);
#endif
    }
#if COLUMN_SUMS
    save_rows(&column_sums, p, meeting);
#endif
}

GROUP kernel void norm_gradient_sums(GRADIENT_ARGUMENTS,
                                     global piece *g_pieces, global piece *gx_pieces) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, FORWARDS);
    LOAD_TILE(tile);
    Sums sum = gradient_sums(&xs, &dys, p, tile, f, gamma, mean, var, &team);
    save_piece(g_pieces, p, tile, sum.g);
    save_piece(gx_pieces, p, tile, sum.g_x_hat);
}

// With WEIGH_SUMS each weight has one set, as in batch norm. The sums are then dbias and dweight.
GROUP kernel void norm_gradient_apply(GRADIENT_ARGUMENTS, global result *APART dx,
                                      global const real *sums_g, global const real *sums_gx,
                                      global parameter *dbias, global parameter *dweight) {
    p = BUILT_IN_PLAN;
    Tile tile = my_tile(p, BACKWARDS);
    LOAD_TILE(tile);
    Sums sum = {for_tile(ENTRIES(sums_g), p.set_of, tile, 0),
                for_tile(ENTRIES(sums_gx), p.set_of, tile, 0)};
    if (WEIGH_SUMS) sum = (Sums){sum.g * gamma.fixed, sum.g_x_hat * gamma.fixed};
    write_dx(&xs, &dys, p, tile, f, gamma, mean.fixed, rstd_of(var.fixed + f.eps), sum, dx);
    if (WEIGH_SUMS) EACH_ENTRY(c, number_of_weights(p)) {
        if (dbias) dbias[c] = as_parameter(sums_g[c]);
        if (dweight) dweight[c] = as_parameter(sums_gx[c]);
    }
}

// Here a tile has one weight, and its elements look up the statistics of their sets. With WRITES_DX
// this takes the place of norm_gradient_apply, which saves reading x and dy a third time.
GROUP kernel void norm_parameter_sums(GRADIENT_ARGUMENTS, global result *APART dx,
                                      global const real *sums_g, global const real *sums_gx,
                                      global piece *dbias_pieces, global piece *dweight_pieces) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, BACKWARDS);
    LOAD_TILE(tile);
    Table sum_g = table(ENTRIES(sums_g), p.set_of, STATS, tile, 0);
    Table sum_gx = table(ENTRIES(sums_gx), p.set_of, STATS, tile, 0);
    if (WRITES_DX) EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        vec rstd = rsqrt(at_span(var, at) + f.eps), g = take(&dys, t, at) * gamma.fixed;
        vec x_hat = (take(&xs, t, at) - at_span(mean, at)) * rstd;
        Sums of_set = {at_span(sum_g, at), at_span(sum_gx, at)};
        write_results(dx + at.i, at.n, narrow(dx_of(g, x_hat, rstd, of_set, f)));
    }
    Sums sum = gradient_sums(&xs, &dys, p, tile, f, gamma, mean, var, &team);
    save_piece(dbias_pieces, p, tile, sum.g);
    save_piece(dweight_pieces, p, tile, sum.g_x_hat);
}
