// Where pooling windows lie. The tensor is (P, D, H, W, C). An item takes V neighbouring
// cells of a row of W·C, in each of ROWS neighbouring rows, whose windows overlap.
//
// With CHANNELS the lanes are channels of one position, as in NHWC, and share a window.
// Otherwise the lanes run along the row, and each has a window of its own.

#include "memory.cl"

// Output o reads the cells o·stride − before + tap·dilation, for the taps below `taps`.
typedef struct { int size, out, taps, stride, dilation, before, after; } Axis;

typedef struct { Axis d, h, w; int C, count_padding, clamp_edges; } Pool;

// For a large tensor the host builds the window in as constants, and the loops unroll.
#ifdef SHAPE
#define BUILT_IN(axis, t, s, d, b) axis.taps = t, axis.stride = s, axis.dilation = d, axis.before = b
#define EACH_TAP(t, count) _Pragma("unroll 8") for (int t = 0; t < (count); t++)
#else
#define SHAPE
#define EACH_TAP(t, count) for (int t = 0; t < (count); t++)
#endif

// How the items are numbered: vectors in a row, bands of ROWS rows, depth, and planes.
typedef struct { Divisor vectors, bands, depth, per_position; idx first_plane, planes; } Items;

// An item's first cell. It is `along` cells into its row, at position w and channel c.
typedef struct { idx plane, along; int d, h, w, c, n; } Place;

INLINE Place my_place(Items items, Pool g, int width) {
    idx i = get_global_id(0), row = quotient(i, items.vectors), slice = quotient(row, items.bands);
    Place at = {quotient(slice, items.depth), modulo(i, items.vectors) * V};
    at.d = modulo(slice, items.depth);
    at.h = modulo(row, items.bands) * ROWS;
    if (CHANNELS) {
        at.w = quotient(at.along / V, items.per_position);
        at.c = modulo(at.along / V, items.per_position) * V;
        at.along = (idx)at.w * g.C + at.c;
    } else {
        at.w = at.along / g.C;
        at.c = at.along % g.C;
    }
    at.n = ALIGNED ? V : min((idx)V, CHANNELS ? g.C - at.c : (idx)width * g.C - at.along);
    return at;
}

// How many positions further on than lane 0 each lane is, and its channel.
INLINE ints lane_steps(Place at, Pool g) { return CHANNELS ? (ints)0 : (at.c + lane_numbers()) / g.C; }
INLINE ints lane_channels(Place at, Pool g) { return at.c + lane_numbers() - lane_steps(at, g) * g.C; }

// The number of the first cell of a row, in a tensor with these lengths.
INLINE idx row_start(idx plane, int d, int h, int D, int H, int W, int C) {
    return ((plane * D + d) * H + h) * W * C;
}

// The taps of window o that count in an average. Those past the padding never do.
INLINE ints taps_counted(Axis a, ints o, bool count_padding) {
    int low = count_padding ? -a.before : 0, high = a.size + (count_padding ? a.after : 0);
    ints start = o * a.stride - a.before;
    ints first = (max(low - start, 0) + a.dilation - 1) / a.dilation;
    ints end = min((max(high - start, 0) + a.dilation - 1) / a.dilation, a.taps);
    return max(end - first, 1);  // an empty window sums to 0, and stays 0
}

#define COUNTED(axis, o) CONVERT(REAL, taps_counted(axis, o, g.count_padding))

// fetch_NAME gives lane j the cell number first + offsets[j], where `wanted` says so. Unwanted
// lanes hold anything. `first` may lie before the tensor: it wraps round, and offsets wrap back.
#define FETCH(name, T)                                                                      \
    INLINE VEC(T) fetch_##name(global const T *x, Rows rows, idx cells, idx first,          \
                               ints offsets, ints wanted, int n) {                          \
        VEC(T) v = 0;                                                                       \
        if (CHANNELS && !PADDED)                                                            \
            return read_##name(x + (idx)(first + LANE(int, offsets, 0)), LANE(int, wanted, 0) ? n : 0); \
        if (CLOSE && first < cells && first + CLOSE * V <= cells) {                         \
            VEC(T) near[2] = {VLOAD(x + first), VLOAD(x + first + (CLOSE - 1) * V)};        \
            EACH_LANE(j) LANE(T, v, j) = ((T *)near)[LANE(int, offsets, j)];                \
            return v;                                                                       \
        }                                                                                   \
        EACH_LANE(j) if (LANE(int, wanted, j) && (!CHANNELS || j < n))                      \
            LANE(T, v, j) = x[address(rows, first + LANE(int, offsets, j))];                \
        return v;                                                                           \
    }

// Which tap of its window gave each maximum, or −1. WINNER is char if the taps are few.
typedef WINNER winner;
MOVERS(winners, WINNER)

// On a CPU, lanes whose cells lie within CLOSE vectors load those whole and pick from them.
FETCH(cells, CELL_BITS)
FETCH(winners, WINNER)
