kernel void tree_max(global const float *x, global float *y, int n, local float *slots) {
    int row = get_group_id(0), me = get_local_id(0);
    x += row * n;

    // Your turn: leave the row's maximum in slot 0.
    slots[me] = me < n ? x[me] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (me == 0) y[row] = slots[0];
}
