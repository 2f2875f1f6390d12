// Per-set and per-channel numbers: statistics, weights, and the partial sums of chunks.
// WEIGHTS and STATS say how a table's entry changes as an item walks along its tile.

#include "team.cl"

#define FIXED 0  // never, so it is looked up once: instance norm's weight
#define NEXT 1   // each lane takes the next entry: layer norm's weight
#define SAME 2   // between vectors, but not between lanes: group norm's weight
#define ANY 3    // each lane must look for itself

// Each is `real`, or `element` for a 16-bit layer, whose weights are read as they are stored.
typedef PARAMETER parameter;  // a weight, a bias, their gradients, an old running statistic
typedef STATISTIC statistic;  // a mean or a variance that is given
typedef PIECE_TYPE piece;     // a partial result. If it is the whole of a gradient, a parameter

// A table's memory, which may be absent. ENTRIES takes `narrow` from the pointer's type.
typedef struct { global const void *start; bool narrow; } Entries;
#define ENTRIES(pointer) (Entries){pointer, sizeof(*(pointer)) < sizeof(real)}

INLINE real read_entry(Entries e, idx i) {
    if (!e.narrow) return ((global const real *)e.start)[i];
    stored bits = ((global const element *)e.start)[i];
    vec v = widen(bits);
    return LANE(real, v, 0);
}

INLINE vec read_entries(Entries e, idx i, int n) {
    if (!e.narrow) return read_reals((global const real *)e.start + i, n);
    return widen(read_elements((global const element *)e.start + i, n));
}

INLINE parameter as_parameter(real value) {
    if (sizeof(parameter) == sizeof(real)) return value;
    stored rounded = as_stored((vec)value);
    return LANE(element, rounded, 0);
}

// Which entry element number i takes.
INLINE idx entry(Map m, idx i) {
    idx outer = m.outer.by ? quotient(i, m.outer) : 0;
    if (m.outers.by) outer = modulo(outer, m.outers);
    return outer * m.inners.by + modulo(quotient(i, m.inner), m.inners);
}

// The items of the whole launch share a table's entries.
#define EACH_ENTRY(c, count) for (idx c = get_global_id(0); c < (count); c += get_global_size(0))

INLINE idx number_of_weights(Plan p) {
    return MAX(p.weight_of.outers.by, (idx)1) * p.weight_of.inners.by;
}

// The entries for a span's lanes, counted from entry `first`.
INLINE vec look_up(Entries e, idx first, Map m, int how, Span at, real missing) {
    vec v = missing;
    if (!e.start || !at.n) return v;
    if (how == SAME) return read_entry(e, first + entry(m, at.i));
    if (how == NEXT) return read_entries(e, first + entry(m, at.i), at.n);
    EACH_LANE(j) if (j < at.n) LANE(real, v, j) = read_entry(e, first + entry(m, at.i + j));
    return v;
}

// The entries that hold for a whole tile.
INLINE vec for_tile(Entries e, Map m, Tile tile, real missing) {
    bool side_by_side = m.inner.by == 1 && m.inners.by % V == 0;
    int how = !COLUMNS || (WHOLE && m.inner.by % V == 0) ? SAME : side_by_side ? NEXT : ANY;
    Map along = {.inner = m.inner, .inners = m.inners};
    idx first = entry(m, tile.first) - entry(along, tile.first);  // alike in all lanes
    return look_up(e, first, along, how, (Span){tile.first, tile.lanes}, missing);
}

typedef struct {
    Entries entries;
    Map map;
    int how;
    real missing;  // stands in if there is no table
    vec fixed;
    idx behind;  // how far the tile's first entry is behind its first element
} Table;

INLINE Table table(Entries e, Map m, int how, Tile tile, real missing) {
    vec fixed = how == FIXED ? for_tile(e, m, tile, missing) : (vec)0;
    return (Table){e, m, how, missing, fixed, tile.first - entry(m, tile.first)};
}

INLINE vec at_span(Table t, Span at) {
    if (t.how == FIXED) return t.fixed;
    // AFFINE says that no table is absent. Without that test, the loads of a whole tile overlap.
    if (t.how == NEXT && ONE_RUN && (AFFINE || t.entries.start))
        return read_entries(t.entries, at.i - t.behind, at.n);
    return look_up(t.entries, 0, t.map, t.how, at, t.missing);
}

// A team's result in every lane.
INLINE vec broadcast(total t) { return CONVERT(REAL, (sums)t); }

// A team's first item saves its results, one for each lane that has a sum of its own.
#define EACH_SUM(j, tile) if (MEMBER == 0) EACH_LANE(j) if (j < tile.lanes)

INLINE void save_for_set(global real *values, Plan p, Tile tile, vec v) {
    EACH_SUM(j, tile) values[entry(p.set_of, tile.first + j)] = LANE(real, v, j);
}

// Pieces are stored as (chunks·repeats, A, sums across), for merge.cl to put together.
INLINE idx piece_slot(Plan p, Tile tile, int lane) {
    idx across = COLUMNS ? tile.b * V + lane : tile.b;
    idx number = tile.chunk * p.repeats + quotient(across, p.sums_across);
    return (number * p.A + tile.a) * p.sums_across.by + modulo(across, p.sums_across);
}

INLINE void save_piece(global piece *pieces, Plan p, Tile tile, vec v) {
    if (pieces) EACH_SUM(j, tile) {
        real sum = LANE(real, v, j);
        pieces[piece_slot(p, tile, j)] = sizeof(piece) < sizeof(real) ? as_parameter(sum) : sum;
    }
}

// rstd = 1/√(var + eps). In a row all lanes have the same, so it is found once.
INLINE vec rstd_of(vec v) { return COLUMNS ? rsqrt(v) : (vec)rsqrt(LANE(real, v, 0)); }
