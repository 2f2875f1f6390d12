// Putting pieces together. The pieces form a small tensor of their own, (pieces, sets, run),
// so a team walks over those of one set just as it walks over elements.

#include "tables.cl"

#define PIECE(values, at) CONVERT(ACC, read_reals(values + at.i, at.n))

// A piece's share of its set's n elements. Piece number i stands for counts[i / per_chunk].
INLINE acc share_of(global const real *counts, Divisor per_chunk, real n, Span at) {
    return counts[quotient(at.i, per_chunk)] * (1 / (acc)n);
}

// The variance of the whole is that within the pieces plus that between their means.
GROUP kernel void merge_moments(Plan p, Divisor per_chunk, real n, global const real *counts,
                                global const real *piece_means, global const real *piece_vars,
                                global real *means, global real *vars) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, FORWARDS);
    sums sum = 0, deviations = 0, squares = 0;
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        sum = add(sum, share_of(counts, per_chunk, n, at) * PIECE(piece_means, at), at);
    }
    total mean = tile_sum(&team, sum);
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        acc share = share_of(counts, per_chunk, n, at);
        sums d = PIECE(piece_means, at) - mean;
        deviations = add(deviations, share * d, at);
        squares = add(squares, share * (PIECE(piece_vars, at) + d * d), at);
    }
    total error = tile_sum(&team, deviations);  // as in moments.cl
    total var = tile_sum(&team, squares) - error * error;
    save_for_set(means, p, tile, broadcast(error == error ? mean + error : mean));
    save_for_set(vars, p, tile, broadcast(var < 0 ? (total)0 : var));
}

INLINE void save_sum(global result *totals, Plan p, Tile tile, total sum) {
    if (!totals) return;
    VEC(OUT_BITS) v = narrow(broadcast(sum));
    EACH_SUM(j, tile) totals[entry(p.set_of, tile.first + j)] = LANE(result, v, j);
}

// Two plain sums, with WEIGH_SUMS of each piece times its weight. Either sum may be left out.
GROUP kernel void merge_sums(Plan p, global const parameter *weight,
                             global const real *first_pieces, global const real *second_pieces,
                             global result *firsts, global result *seconds) {
    p = BUILT_IN_PLAN;
    MEET(team);
    Tile tile = my_tile(p, FORWARDS);
    // Without a test in the loop, several of its loads can be under way at once.
    if (!firsts) first_pieces = second_pieces;
    if (!seconds) second_pieces = first_pieces;
    sums first = 0, second = 0;
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        sums w = 1;
        if (WEIGH_SUMS) w = CONVERT(ACC, look_up(ENTRIES(weight), 0, p.weight_of, ANY, at, 1));
        first = add(first, w * PIECE(first_pieces, at), at);
        second = add(second, w * PIECE(second_pieces, at), at);
    }
    total first_total = tile_sum(&team, first), second_total = tile_sum(&team, second);
    save_sum(firsts, p, tile, first_total);
    save_sum(seconds, p, tile, second_total);
}
