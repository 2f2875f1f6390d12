kernel void fold(global const float *conv_weight, global const float *conv_bias,
                 global const float *running_mean, global const float *running_var,
                 global const float *weight, global const float *bias,
                 global float *folded_weight, global float *folded_bias,
                 int outputs, int C, float eps) {
    int i = get_global_id(0);
    if (i >= outputs) return;
    int per_channel = outputs / C;

    // Your turn: scale each weight, and let one item of each channel write its bias.
    folded_weight[i] = conv_weight[i];
}
