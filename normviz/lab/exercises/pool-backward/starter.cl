kernel void pool_backward(global const float *dy, global float *dx,
                          int n, int outputs, int k, int s) {
    int i = get_global_id(0);
    if (i >= n) return;

    // Your turn: this is right only if the windows tile the row exactly.
    dx[i] = dy[i / s] / k;
}
