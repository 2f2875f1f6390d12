// Folding a batch norm into the layer before it. With scale = γ/√(var + eps) per channel:
//
//   w′ = w·scale        b′ = (b − mean)·scale + β
//
// The weights are walked like a tensor whose sets are the output channels. The first items
// of the launch also write one bias each.

#include "tables.cl"

INLINE real entry_or(global const parameter *values, idx c, real missing) {
    return values ? read_entry(ENTRIES(values), c) : missing;
}

GROUP kernel void fold(Plan p, real eps, idx channels,
                       global const element *w, global const parameter *b,
                       global const parameter *gamma, global const parameter *beta,
                       global const parameter *mean, global const parameter *var,
                       global result *folded_w, global parameter *folded_b) {
    p = BUILT_IN_PLAN;
    Tile tile = my_tile(p, FORWARDS);
    Input weights = {w};
    hold(&weights, p, tile);
    vec rstd = rstd_of(for_tile(ENTRIES(var), p.set_of, tile, 1) + eps);
    vec scale = for_tile(ENTRIES(gamma), p.set_of, tile, 1) * rstd;
    EACH_ITERATION(t, tile) {
        Span at = my_span(p, tile, t);
        write_results(folded_w + at.i, at.n, narrow(take(&weights, t, at) * scale));
    }
    EACH_ENTRY(c, channels) {
        real scale_c = entry_or(gamma, c, 1) * rsqrt(read_entry(ENTRIES(var), c) + eps);
        real centred = entry_or(b, c, 0) - read_entry(ENTRIES(mean), c);
        folded_b[c] = as_parameter(centred * scale_c + entry_or(beta, c, 0));
    }
}
