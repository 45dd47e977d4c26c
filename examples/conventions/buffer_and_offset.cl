// im2col as BLAS libraries for OpenCL call it: buffers with offsets, one image, and K x P out.
__kernel void im2col(int height, int width, int channels, int out_height, int out_width,
                     int kernel_h, int kernel_w, int pad_h, int pad_w, int stride_h, int stride_w,
                     int dilation_h, int dilation_w, __global const float *restrict image,
                     int image_offset, __global float *columns, int columns_offset) {
    int out_x = get_global_id(0);
    int out_y = get_global_id(1) % out_height, channel = get_global_id(1) / out_height;
    if (out_x >= out_width || channel >= channels) return;
    for (int ky = 0; ky < kernel_h; ky++) {
        for (int kx = 0; kx < kernel_w; kx++) {
            int y = out_y * stride_h - pad_h + ky * dilation_h;
            int x = out_x * stride_w - pad_w + kx * dilation_w;
            bool inside = y >= 0 && y < height && x >= 0 && x < width;
            int row = (channel * kernel_h + ky) * kernel_w + kx;
            columns[columns_offset + (row * out_height + out_y) * out_width + out_x] =
                inside ? image[image_offset + (channel * height + y) * width + x] : 0.0f;
        }
    }
}
