#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

// Combines one value from each thread of the block, and gives the result to all of them.
template <class Combine> __device__ float reduce(float value, Combine combine) {
    extern __shared__ float partial[];
    partial[threadIdx.x] = value;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
    }
    __syncthreads();
    float result = partial[0];
    __syncthreads(); // The next call writes to the same memory.
    return result;
}

// One block for each row.
template <class T> __global__ void softmax(const T *x, T *y, int width) {
    x += (size_t)blockIdx.x * width;
    y += (size_t)blockIdx.x * width;

    float peak = -INFINITY;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        peak = fmaxf(peak, x[i]);
    peak = reduce(peak, [](float a, float b) { return fmaxf(a, b); });

    float sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        sum += __expf(float(x[i]) - peak);
    sum = reduce(sum, [](float a, float b) { return a + b; });

    for (int i = threadIdx.x; i < width; i += blockDim.x)
        y[i] = __expf(float(x[i]) - peak) / sum;
}
