// Layer norm has a weight per element of a set, so dweight and dbias are sums across the sets.
// With COLUMN_SUMS a team takes several tiles in turn and adds them up while it has them
// at hand. Each work-group leaves one row of partial sums for merge.cl.

// What one vector adds to dweight or dbias.
#if COLUMNS  // layer norm on an inner axis, where a vector's lanes all have the same weight
typedef real share;
#define AS_SHARE over_lanes
#else
typedef vec share;
#define AS_SHARE
#endif

typedef struct {
    global real *dbias_rows, *dweight_rows;
    share dbias[HELD ? HELD : 1], dweight[HELD ? HELD : 1];
} ColumnSums;

// The last work-group may have fewer rounds than the others.
INLINE idx my_rounds(Plan p) {
    idx in_all = (p.A * p.across.by + TEAMS - 1) / TEAMS, before = get_group_id(0) * p.rounds;
    return MIN(p.rounds, in_all - before);
}

// `at` is where the terms lie in the first tile.
INLINE void add_to_row(global real *rows, Plan p, Span at, share terms, bool first) {
    if (!rows) return;
    rows += get_group_id(0) * number_of_weights(p);
#if COLUMNS
    if (at.n) rows[entry(p.weight_of, at.i)] = terms;  // tiles are held, so this is the first
#else
    write_reals(rows + at.i, at.n, first ? terms : read_reals(rows + at.i, at.n) + terms);
#endif
}

// Few work-groups run at once, so each must keep the memory busy while it adds.
INLINE void look_ahead(global const element *x, global const element *dy, Plan p, Tile next) {
    if (HELD) EACH_ITERATION(t, next) {
        Span at = my_span(p, next, t);
        if (at.n) fetch_ahead(x + at.i), fetch_ahead(dy + at.i);
    }
}

// A GPU adds in registers. A CPU, where a work-group is one item, adds in its cache.
INLINE void add_row(ColumnSums *c, Input *x, Input *dy, Plan p, Tile tile,
                    vec mean, vec rstd, idx round) {
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t), column = {at.i - tile.first, at.n};
        vec gradient = take(dy, t, at), x_hat = (take(x, t, at) - mean) * rstd;
        share dbias = AS_SHARE(gradient), dweight = AS_SHARE(gradient * x_hat);
        if (!HELD) {
            add_to_row(c->dbias_rows, p, column, dbias, round == 0);
            add_to_row(c->dweight_rows, p, column, dweight, round == 0);
        } else if (at.n) {
            c->dbias[t] += dbias;
            c->dweight[t] += dweight;
        }
    }
}

// The teams of a work-group had different sets, with the same weights.
INLINE share across_teams(share mine, local share *meeting) {
    if (TEAMS == 1) return mine;
    meeting[get_local_id(0)] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (MY_TEAM == 0)
        for (int other = 1; other < TEAMS; other++) mine += meeting[ITEM(other, MEMBER)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return mine;
}

INLINE void save_rows(ColumnSums *c, Plan p, local share *meeting) {
    Tile first_tile = {.end = p.runs * p.run_vectors.by, .lanes = V};
    UNROLL for (int t = 0; t < HELD; t++) {
        share dbias = across_teams(c->dbias[t], meeting);
        share dweight = across_teams(c->dweight[t], meeting);
        Span column = my_span(p, first_tile, t);
        if (MY_TEAM) column.n = 0;
        add_to_row(c->dbias_rows, p, column, dbias, true);
        add_to_row(c->dweight_rows, p, column, dweight, true);
    }
}
