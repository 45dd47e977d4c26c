__global__ void copy(const uint4 *src, uint4 *dst) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    dst[i] = src[i];
}
