// The gradient of a pool. Windows overlap, so outputs that pushed their dy into dx would
// collide. Each input element gathers instead: it visits the windows that cover it, and takes
// dy if it won that maximum, or its share of that average.

#include "window.cl"

// At most this many windows cover one element.
INLINE int overlaps(Axis a) { return (a.taps - 1) * a.dilation / a.stride + 1; }

// An element lies `into` elements after the start of a window. Which tap is it? −1 if none.
INLINE ints tap_at(Axis a, ints into) {
    ints tap = into / a.dilation;
    tap = tap * a.dilation == into ? tap : (ints)-1;
    return tap < a.taps ? tap : (ints)-1;
}

// Of the windows that start at or before element i + more, the last: `o` plus `further`, per lane.
// Splitting it so lets the compiler work `further` and `into` out when i is a whole stride.
typedef struct { int o; ints further, into; } Last;

INLINE Last last_window(Axis a, int i, int i_is_multiple_of, ints more) {
    int odd = i_is_multiple_of % a.stride ? i % a.stride : 0;
    ints padded = odd + more + a.before;
    int first = LANE(int, padded, 0) / a.stride;
    return (Last){i / a.stride + first, padded / a.stride - first, padded % a.stride};
}

#ifdef BUILT_IN_POOL
#define EACH_WINDOW(k, axis) UNROLL for (int k = 0; k < VISITS_##axis; k++)
#else  // skip the windows that do not exist: a huge window has many of those
#define EACH_WINDOW(k, axis) \
    for (int k = MAX(axis.o - g.axis.out + 1, 0); k < MIN(overlaps(g.axis), axis.o + V + 1); k++)
#endif

// For the k-th window before the last along an axis: the element's tap in it, and is it there?
// Apart, the first is a constant in unrolled loops, and the second is shared between rows.
#define TAP(axis, k) tap_at(g.axis, axis.into + k * g.axis.stride)
#define EXISTS(axis, k) (CONVERT(uint, axis.o - k + axis.further) < g.axis.out)

INLINE sums gather(global const element *dy, global const winner *winners,
                   bool room, Pool g, Place at, int row) {
    Last d = last_window(g.d, at.d, 1, 0), h = last_window(g.h, at.h, ROWS, row);
    Last w = last_window(g.w, at.w, !CHANNELS && g.C == 1 ? V : 1, lane_steps(at, g));
    Rows dense = {0};
    sums sum = 0;
    EACH_WINDOW(kd, d) EACH_WINDOW(kh, h) {
        ints td = TAP(d, kd), th = TAP(h, kh), row_exists = EXISTS(d, kd) & EXISTS(h, kh);
        idx start = OUTPUT_ROW(at.plane, d.o - kd, h.o - kh);
        sums row_sum = 0;
        EACH_WINDOW(kw, w) {
            ints tw = TAP(w, kw), takes = (td | th | tw) >= 0;
            Wanted wanted = {start, g.w.out, w.o - kw, w.further, lane_channels(at, g), at.n};
            sums share = CONVERT(ACC, widen(fetch_elements(dy, dense, room, g.C, wanted)));
            ints exists = row_exists & EXISTS(w, kw);
            if (MAXIMUM && CHANNELS) takes &= exists;  // one test serves all the lanes
            else share = WHERE(ACC, exists, share, (sums)0);
#if MAXIMUM
            ints won = CONVERT(int, fetch_winners(winners, dense, room, g.C, wanted));
            takes &= won == (td * g.h.taps + th) * g.w.taps + tw;
#else
            share *= CONVERT(ACC, 1 / COUNTED(w, w.o - kw + w.further));
#endif
            row_sum = WHERE(ACC, takes, row_sum + share, row_sum);
        }
        if (!MAXIMUM) row_sum *= CONVERT(ACC, 1 / (COUNTED(d, d.o - kd) * COUNTED(h, h.o - kh)));
        sum += row_sum;
    }
    return sum;
}

// `elements` counts the outputs of this slab of planes, which `winners` holds.
kernel void pool_backward(Pool g, Items items, global const element *restrict dy, idx elements,
                          global const winner *restrict winners, global result *restrict dx) {
    BUILD_IN(g, items);
    Place at = my_place(items, g, g.w.size);
    if (at.plane >= items.planes) return;
    dy += OUTPUT_ROW(items.first_plane, 0, 0);
    sums gathered[ROWS];
    int od = (at.d + g.d.before) / g.d.stride, oh = (at.h + g.h.before) / g.h.stride;
    idx first = OUTPUT_ROW(at.plane, od - overlaps(g.d), oh - overlaps(g.h));
    if (has_room(first, OUTPUT_ROW(at.plane, od, oh + ROWS), elements, g, g.w.out))
        EACH_ROW(row) gathered[row] = gather(dy, winners, true, g, at, row);
    else
        EACH_ROW(row) gathered[row] = gather(dy, winners, false, g, at, row);
    EACH_ROW(row) {
        idx i = INPUT_ROW(items.first_plane + at.plane, at.d, at.h + row) + at.along;
        if (at.h + row < g.h.size)
            write_results(dx + i, at.n, narrow(CONVERT(REAL, gathered[row])));
    }
}
