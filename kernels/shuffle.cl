// team_sum for NVIDIA's GPUs, whose OpenCL has no sub-groups but accepts their assembly.
// The 32 items of a warp can read each other's registers, so they need no barrier.
// The host picks this only there; everywhere else the trees of team.cl do the same job.

INLINE total from_item(total mine, int gap) {
    total theirs;
    UNROLL for (int j = 0; j < (COLUMNS ? V : 1); j++)
        asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=f"(LANE(float, theirs, j)) : "f"(LANE(float, mine, j)), "r"(gap));
    return theirs;
}

#define APART (COLUMNS ? TEAMS : 1)  // from one member of a team to the next
#define IN_WARP (TEAM * APART < 32 ? TEAM : APART < 32 ? 32 / APART : 1)
#define WARPS (TEAM / IN_WARP)

INLINE total warp_sum(total sum, int members) {
    UNROLL for (int gap = members / 2; gap > 0; gap /= 2) {
        total theirs = from_item(sum, gap * APART);
        sum = COMBINE(sum, theirs);
    }
    return sum;
}

INLINE total team_sum(Team *team, total mine) {
    total sum = warp_sum(mine, IN_WARP);
    if (WARPS == 1) return sum;
    const int warp = MEMBER / IN_WARP, me = MEMBER % IN_WARP;
    if (me == 0) SLOT(warp) = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = SLOT(me % WARPS);
    UNROLL for (int k = IN_WARP; k < WARPS; k += IN_WARP) sum = COMBINE(sum, SLOT(me + k));
    barrier(CLK_LOCAL_MEM_FENCE);
    return warp_sum(sum, WARPS < IN_WARP ? WARPS : IN_WARP);
}
