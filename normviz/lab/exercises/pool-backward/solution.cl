kernel void pool_backward(global const float *dy, global float *dx,
                          int n, int outputs, int k, int s) {
    int i = get_global_id(0);
    if (i >= n) return;

    float sum = 0;
    for (int o = 0; o < outputs; o++)
        if (o * s <= i && i < o * s + k) sum += dy[o];
    dx[i] = sum / k;
}
