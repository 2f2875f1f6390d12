// Who works on which elements. A team of TEAM items shares one tile of the tensor, and
// TEAMS teams share a work-group. The items of a team take the tile's vectors in turn.
//
//   Rows     a tile is one set of elements, or a chunk of a long one. Lanes lie within the set.
//   COLUMNS  a tile is V neighbouring columns, as in NHWC. Each lane has its own sum, and
//            neighbouring items belong to neighbouring teams, so that they read side by side.
//
// With HELD above 0, an item keeps its HELD vectors in registers and memory is read once.
// With HELD = 0 it reads them again on each pass, which a CPU's cache makes cheap.
// BUSY says that every team has a tile, and FULL that every item has a vector in every iteration.

#include "memory.cl"

// Element number i takes entry (i / outer % outers)·inners + i / inner % inners of a table.
// A divisor of 0 leaves its part out.
typedef struct { Divisor outer, outers, inner, inners; } Map;

// The tensor as (A, runs, width). A tile takes `run` elements from each of the runs.
typedef struct {
    idx A, runs, width, run;
    Divisor across;       // tiles side by side in the width
    Divisor run_vectors;  // vectors in a run
    Divisor chunks;       // pieces that a long tile is cut into
    idx chunk_vectors;
    idx rounds;           // tiles that a team takes one after another
    Divisor sums_across;  // different sums side by side in the width
    idx repeats;          // how often they repeat: short rows are laid end to end
    Map weight_of, set_of;
} Plan;

// For a large tensor on a GPU the host builds all of the plan but the batch size in as
// constants. Divisions then become multiplications, and most bounds checks vanish.
#ifndef BUILT_IN_PLAN
#define BUILT_IN_PLAN p
#endif

typedef struct {
    idx a, b, chunk;
    idx first;       // the number of the element at which the uncut tile starts
    idx begin, end;  // this chunk's vectors; none, if the last work-group has teams to spare
    int lanes;       // lanes with a sum of their own
    idx elements;    // in each sum
} Tile;

#define GROUP __attribute__((reqd_work_group_size(TEAM * TEAMS, 1, 1)))
#define MEMBER (int)(COLUMNS ? get_local_id(0) / TEAMS : get_local_id(0) % TEAM)
#define MY_TEAM (int)(COLUMNS ? get_local_id(0) % TEAMS : get_local_id(0) / TEAM)
#define ITEM(team, member) (COLUMNS ? (member) * TEAMS + (team) : (team) * TEAM + (member))

// A pass that follows another walks backwards, to start on what is still in the cache.
#define FORWARDS get_group_id(0)
#define BACKWARDS (get_num_groups(0) - 1 - get_group_id(0))

INLINE idx elements_before(Plan p, idx k) {
    return COLUMNS ? k : quotient(k, p.run_vectors) * p.run + modulo(k, p.run_vectors) * V;
}

INLINE Tile my_tile(Plan p, idx group) {
    idx number = group * TEAMS + MY_TEAM, slice = quotient(number, p.across);
    Tile tile = {quotient(slice, p.chunks), modulo(number, p.across), modulo(slice, p.chunks)};
    if (!BUSY && tile.a >= p.A) return tile;
    tile.first = tile.a * p.runs * p.width + tile.b * p.run;
    tile.begin = tile.chunk * p.chunk_vectors;
    tile.end = MIN(tile.begin + p.chunk_vectors, p.runs * p.run_vectors.by);
    tile.lanes = !COLUMNS ? 1 : WHOLE ? V : MIN((idx)V, p.width - tile.b * V);
    tile.elements = elements_before(p, tile.end) - elements_before(p, tile.begin);
    return tile;
}

INLINE idx my_iterations(Tile tile) { return (tile.end - tile.begin + TEAM - 1 - MEMBER) / TEAM; }

#if HELD
#define EACH_ITERATION(t, tile) UNROLL for (int t = 0; t < HELD; t++)
#elif ALIGNED  // a GPU needs several loads under way at once
#define EACH_ITERATION(t, tile) _Pragma("unroll 4") for (idx t = 0; t < my_iterations(tile); t++)
#define LAST_PASS(t, tile) _Pragma("unroll 4") for (idx t = my_iterations(tile); t-- > 0;)
#else
#define EACH_ITERATION(t, tile) for (idx t = 0; t < my_iterations(tile); t++)
#endif

// Knowing that the output is not the input, the compiler can start loads before stores end.
#if IN_PLACE || HELD
#define APART
#else
#define APART restrict
#endif

#ifndef LAST_PASS  // the last pass starts on what is still in the cache
#define LAST_PASS EACH_ITERATION
#endif

// Where vector number k of a tile lies.
INLINE Span nth_span(Plan p, Tile tile, idx k) {
    if (COLUMNS) return (Span){tile.first + k * p.width, WHOLE ? V : tile.lanes};
    idx run = ONE_RUN ? 0 : quotient(k, p.run_vectors), along = (k - run * p.run_vectors.by) * V;
    return (Span){tile.first + run * p.width + along, WHOLE ? V : MIN((idx)V, p.run - along)};
}

// The elements that this item takes in iteration t.
INLINE Span my_span(Plan p, Tile tile, idx t) {
    idx k = tile.begin + MEMBER + t * TEAM;
    Span at = nth_span(p, tile, k);
    if (HELD && !FULL && k >= tile.end) at.n = 0;
    return at;
}

// With RESIDUAL, an input that `adds` is read as its sum with a dense residual.
typedef struct {
    global const element *elements;
    Rows rows;
    global const element *residual;
    bool adds;
    stored held[HELD ? HELD : 1], held_residual[HELD && RESIDUAL ? HELD : 1];
} Input;

INLINE stored load_residual(Input *x, Span at) { return read_elements(x->residual + at.i, at.n); }

// Start all of an item's loads at once, so that their waits overlap.
INLINE void hold(Input *x, Plan p, Tile tile) {
    if (HELD) EACH_ITERATION(t, tile) x->held[t] = load(x->elements, x->rows, my_span(p, tile, t));
    if (HELD && x->adds)
        EACH_ITERATION(t, tile) x->held_residual[t] = load_residual(x, my_span(p, tile, t));
}

INLINE vec take(Input *x, idx t, Span at) {
    if (POCL && COLUMNS && !PADDED) fetch_ahead(x->elements + at.i + 2 * V);  // for a later tile
    vec value = widen(HELD ? x->held[t] : load(x->elements, x->rows, at));
    return x->adds ? value + widen(HELD ? x->held_residual[t] : load_residual(x, at)) : value;
}
