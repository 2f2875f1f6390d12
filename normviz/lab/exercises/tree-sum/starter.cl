kernel void tree_sum(global const float *x, global float *y, local float *slots) {
    int row = get_group_id(0), me = get_local_id(0);
    slots[me] = x[row * GROUP + me];
    barrier(CLK_LOCAL_MEM_FENCE);

    // Your turn: this is the first step of four. Go on until slot 0 holds the whole sum.
    if (me < GROUP / 2) slots[me] += slots[me + GROUP / 2];
    barrier(CLK_LOCAL_MEM_FENCE);

    if (me == 0) y[row] = slots[0] / GROUP;
}
