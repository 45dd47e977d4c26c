#include <cstddef>
#include <immintrin.h>

void add(const float *a, const float *b, float *sum, std::size_t count) {
    std::size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(sum + i, _mm256_add_ps(_mm256_loadu_ps(a + i), _mm256_loadu_ps(b + i)));
    for (; i < count; i++)
        sum[i] = a[i] + b[i];
}
