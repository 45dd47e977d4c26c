kernel void copy(global const uint4 *src, global uint4 *dst) {
    dst[get_global_id(0)] = src[get_global_id(0)];
}
