// Wraps a learner's kernel, to record its first work-group's local memory after each barrier.
// The record is kept in local memory too, behind the slots, so that the learner's functions need
// no extra argument:
//   | margin | slots | margin | barriers passed, per item | (line, value) per stage and item |
// The added barrier stands right beside the learner's own, so it cannot hide a missing one.

#define NV_PASSED(slots) (slots + GROUP + NV_MARGIN)
#define NV_RECORD(slots) (NV_PASSED(slots) + GROUP)

void nv_barrier(local float *slots, int line) {
    int me = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    int stage = clamp((int)NV_PASSED(slots)[me], 0, NV_STAGES - 1);
    NV_RECORD(slots)[2 * (stage * GROUP + me)] = line;
    NV_RECORD(slots)[2 * (stage * GROUP + me) + 1] = slots[me];
    NV_PASSED(slots)[me] = stage + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
}

kernel void NV_KERNEL(NV_PARAMETERS);

kernel void nv_watch(NV_PARAMETERS, global float *nv_trace) {
    const int nv_me = get_local_id(0), nv_length = 2 * NV_STAGES * GROUP;
    for (int j = nv_me; j < 2 * (NV_MARGIN + GROUP) + nv_length; j += GROUP)
        slots[j] = as_float(NV_UNWRITTEN);
    slots += NV_MARGIN;
    barrier(CLK_LOCAL_MEM_FENCE);
    NV_PASSED(slots)[nv_me] = 0;
    NV_KERNEL(NV_ARGUMENTS);
    nv_barrier(slots, 0);  // line 0: the kernel has returned
    if (get_group_id(0) == 0)
        for (int j = nv_me; j < nv_length; j += GROUP) nv_trace[j] = NV_RECORD(slots)[j];
}

#undef barrier
#define barrier(flags) ((void)(flags), nv_barrier(slots, __LINE__))
