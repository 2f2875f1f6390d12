// Global pooling. A window as large as its plane is too much for one item, so a team takes
// it, as it would a norm's set. A long plane is cut into chunks, whose results form a smaller
// tensor for the same kernel to pool again.

#include "tables.cl"

GROUP kernel void pool_plane(Plan p, real divisor, global const element *x, Rows x_rows,
                             global result *y) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, FORWARDS);
    Input input = {x, x_rows};
    hold(&input, p, tile);
    sums mine = MAXIMUM ? -INFINITY : 0;
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        mine = add(mine, CONVERT(ACC, take(&input, t, at)), at);
    }
    total pooled = tile_sum(&team, mine);
    VEC(OUT_BITS) values = narrow(broadcast(MAXIMUM ? pooled : pooled / (acc)divisor));
    EACH_SUM(j, tile) y[piece_slot(p, tile, j)] = LANE(result, values, j);
}

// dy for each lane's plane.
INLINE stored shares(global const element *dy, Plan p, Span at) {
    stored v = 0;
    EACH_LANE(j) if (j < at.n) LANE(element, v, j) = dy[entry(p.set_of, at.i + j)];
    return v;
}

// The gradient of a global average: every element gets an equal share of its plane's dy.
// Planes too small for vectors are walked as one long row, with STATS = ANY.
GROUP kernel void unpool_plane(Plan p, real divisor, global const element *dy, global result *dx) {
    p = BUILT_IN_PLAN;
    Tile tile = my_tile(p, FORWARDS);
    stored fixed = shares(dy, p, (Span){tile.first, tile.lanes});
    if (!COLUMNS) fixed = LANE(element, fixed, 0);
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        vec share = widen(STATS == FIXED ? fixed : shares(dy, p, at)) * (1 / divisor);
        write_results(dx + at.i, at.n, narrow(share));
    }
}
