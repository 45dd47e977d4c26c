// Max pooling in NCHW. It holds a classic mistake, which `kernelproof check` finds and names.
__kernel void max_pool(__global const float *src, __global float *dst, int n, int c, int h, int w,
                       int oh, int ow, int kh, int kw, int sh, int sw, int top, int left) {
    int i = get_global_id(0);
    if (i >= n * c * oh * ow) return;
    int plane = i / (oh * ow), y0 = i / ow % oh * sh - top, x0 = i % ow * sw - left;
    float best = FLT_MIN;
    for (int y = max(y0, 0); y < min(y0 + kh, h); y++)
        for (int x = max(x0, 0); x < min(x0 + kw, w); x++)
            best = fmax(best, src[(plane * h + y) * w + x]);
    dst[i] = best;
}
