// Max and average pooling: each output walks over the taps of its window. Padding is never
// stored. A tap that falls outside is left out, or reads the nearest cell with clamp_edges.

#include "window.cl"

typedef struct { sums value; ints winner; } Pooled;

// NaN wins, and a tie stays with the earlier tap.
INLINE void take_larger(Pooled *best, sums v, ints inside, int tap) {
    v = WHERE(ACC, inside, v, (sums)-INFINITY);
    ints larger = CONVERT(int, v > best->value || v != v);
    if (WINNERS) best->winner = larger || (inside && best->winner < 0) ? (ints)tap : best->winner;
    best->value = WHERE(ACC, larger, v, best->value);
}

INLINE Pooled pool_window(global const cell *restrict x, Rows rows, idx cells, Pool g, Place at, int row) {
    Pooled pooled = {MAXIMUM ? -INFINITY : 0, -1};
    ints steps = lane_steps(at, g) * g.w.stride, channels = lane_channels(at, g);
    EACH_TAP(td, g.d.taps) EACH_TAP(th, g.h.taps) {
        int d = at.d * g.d.stride - g.d.before + td * g.d.dilation;
        int h = at.h * g.h.stride - g.h.before + (row * g.h.stride + th * g.h.dilation);
        if (g.clamp_edges) d = clamp(d, 0, g.d.size - 1), h = clamp(h, 0, g.h.size - 1);
        ints row_inside = (ints)d >= 0 && (ints)d < g.d.size && (ints)h >= 0 && (ints)h < g.h.size;
        idx start = row_start(at.plane, d, h, g.d.size, g.h.size, g.w.size, g.C);
        sums row_sum = 0;  // summing row by row keeps a large window accurate
        EACH_TAP(tw, g.w.taps) {
            int w0 = at.w * g.w.stride - g.w.before + tw * g.w.dilation;
            ints w = g.clamp_edges ? clamp(w0 + steps, 0, g.w.size - 1) : w0 + steps;
            ints inside = row_inside && w >= 0 && w < g.w.size;
            ints offsets = (g.clamp_edges ? w - w0 : steps) * g.C + channels - at.c;
            idx first = start + (idx)w0 * g.C + at.c;
            sums v = CONVERT(ACC, widen(fetch_cells(x, rows, cells, first, offsets, inside, at.n)));
            if (MAXIMUM) take_larger(&pooled, v, inside, (td * g.h.taps + th) * g.w.taps + tw);
            else row_sum += WHERE(ACC, inside, v, (sums)0);
        }
        if (!MAXIMUM) pooled.value += row_sum;
    }
    return pooled;
}

INLINE long position(Axis a, int o, int tap) {
    return clamp(o * a.stride - a.before + tap * a.dilation, 0, a.size - 1);
}

// From a window's winning tap to that cell's place in its plane.
INLINE long index_in_plane(Pool g, int od, int oh, int ow, int tap) {
    if (tap < 0) return -1;
    long d = position(g.d, od, tap / g.w.taps / g.h.taps);
    long h = position(g.h, oh, tap / g.w.taps % g.h.taps);
    return (d * g.h.size + h) * g.w.size + position(g.w, ow, tap % g.w.taps);
}

// The backward pass runs this too, for `winners` alone.
kernel void pool_forward(Pool g, Items items, global const cell *restrict x, Rows rows, idx cells,
                         global result *restrict y, global long *restrict indices,
                         global winner *restrict winners) {
    SHAPE;
    Place at = my_place(items, g, g.w.out);
    if (at.plane >= items.planes) return;
    idx in_slab = at.plane;
    at.plane += items.first_plane;
    ints ow = at.w + lane_steps(at, g);
    Pooled pooled[ROWS];
    UNROLL for (int row = 0; row < ROWS; row++) pooled[row] = pool_window(x, rows, cells, g, at, row);
    UNROLL for (int row = 0; row < ROWS; row++) {
        int oh = at.h + row;
        if (oh >= g.h.out) break;
        idx o = row_start(in_slab, at.d, oh, g.d.out, g.h.out, g.w.out, g.C) + at.along;
        vec value = CONVERT(REAL, pooled[row].value);
        ints taps = pooled[row].winner;
        if (!MAXIMUM) value /= COUNTED(g.d, at.d) * COUNTED(g.h, oh) * COUNTED(g.w, ow);
        if (y) write_results(y + o, at.n, narrow(value));
        if (WINNERS && winners) write_winners(winners + o, at.n, CONVERT(WINNER, taps));
        if (WINNERS && indices) EACH_LANE(j) if (j < at.n)
            indices[o + j] = index_in_plane(g, at.d, oh, LANE(int, ow, j), LANE(int, taps, j));
    }
}
