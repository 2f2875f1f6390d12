// Every item brings a value, and every item leaves with the sum of them all.
float group_sum(local float *slots, float mine) {
    int me = get_local_id(0);
    slots[me] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        if (me < gap) slots[me] += slots[me + gap];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float sum = slots[0];
    barrier(CLK_LOCAL_MEM_FENCE);  // all have read it before the slots are used again
    return sum;
}

kernel void instance_norm(global const float *x, global const float *weight,
                          global const float *bias, global float *y,
                          int C, int H, int W, float eps, local float *slots) {
    int plane = get_group_id(0), me = get_local_id(0);

    // Your turn: all of it.
}
