// Conversions by CUDA's own FP8 functions, and a product of FP8 matrices that sums in F32.
#include <cuda_fp8.h>

template <__nv_fp8_interpretation_t Type> __device__ float decoded(__nv_fp8_storage_t code) {
    return __half2float(__half(__nv_cvt_fp8_to_halfraw(code, Type)));
}

template <__nv_fp8_interpretation_t Type>
__global__ void quantize(const float *x, __nv_fp8_storage_t *y, float scale, bool saturate,
                         int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    y[i] = __nv_cvt_float_to_fp8(x[i] / scale, saturate ? __NV_SATFINITE : __NV_NOSAT, Type);
}

template <__nv_fp8_interpretation_t Type>
__global__ void dequantize(const __nv_fp8_storage_t *x, float *y, float scale, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = decoded<Type>(x[i]) * scale;
}

template <__nv_fp8_interpretation_t A, __nv_fp8_interpretation_t B>
__global__ void matmul(const __nv_fp8_storage_t *a, const __nv_fp8_storage_t *b, float *c,
                       float scale, int k, int n, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float sum = 0;
    for (int j = 0; j < k; j++)
        sum += decoded<A>(a[i / n * k + j]) * decoded<B>(b[j * n + i % n]);
    c[i] = sum * scale;
}
