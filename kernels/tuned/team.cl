// How a team adds up. Each item first sums its own elements, lane by lane. The items then
// meet in local memory, one slot each, and SUMMATION says who adds what. A barrier after
// each step makes sure that a slot is written before another item reads it.

#include "tile.cl"

#define SERIAL 0       // a team of one
#define SEQUENTIAL 1   // a tree that folds the upper half onto the lower
#define SHUFFLE 2      // NVIDIA only: 32 items swap registers, with no barrier

#if COLUMNS
typedef sums total;
#else
typedef acc total;
#endif

#if MAXIMUM  // global max pooling takes the same path as a sum
#define COMBINE LARGER
#else
#define COMBINE(a, b) ((a) + (b))
#endif

typedef struct {
#if POCL  // PoCL 7 would hand each item its own slot in place of slot 0
    volatile
#endif
    local total *slots;
} Team;

// A kernel starts with this: local memory can only be declared there.
#define MEET(team) local total slots[TEAM * TEAMS]; Team team = {slots}
#define SLOT(member) team->slots[ITEM(MY_TEAM, member)]

#if SUMMATION == SHUFFLE
#include "vendor/shuffle.cl"
#else
// Every item brings its own sum, and every item leaves with the team's.
INLINE total team_sum(Team *team, total mine) {
    if (TEAM == 1) return mine;
    const int me = MEMBER;
    SLOT(me) = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int gap = FIRST_GAP; gap > 0; gap /= 2) {
        if (me < gap && me + gap < TEAM) {
            total own = SLOT(me), other = SLOT(me + gap);
            SLOT(me) = COMBINE(own, other);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    total sum = SLOT(0);
    barrier(CLK_LOCAL_MEM_FENCE);  // all must have read the result before the slots are reused
    return sum;
}
#endif

// Add a vector's terms to an item's sums. Lanes past the end of a row hold no element.
INLINE sums add(sums sum, sums terms, Span at) {
    if (at.n == V) return COMBINE(sum, terms);
    if (WHOLE) return sum;
    return WHERE(ACC, lane_numbers() < at.n, COMBINE(sum, terms), sum);
}

// The lanes of a row belong to one set, so fold them by halves: 8 → 4 → 2 → 1.
INLINE total fold_lanes(sums v) {
#if COLUMNS
    return v;
#else
    UNROLL for (int gap = V / 2; gap > 0; gap /= 2)
        EACH_LANE(j) if (j < gap)
            LANE(acc, v, j) = COMBINE(LANE(acc, v, j), LANE(acc, v, j + gap));
    return LANE(acc, v, 0);
#endif
}

// From each item's lanes to one sum for the tile.
INLINE total tile_sum(Team *team, sums mine) { return team_sum(team, fold_lanes(mine)); }
