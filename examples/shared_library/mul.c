#include <stddef.h>

int mul_f32(const float *a, const float *b, float *product, size_t count) {
    for (size_t i = 0; i < count; i++)
        product[i] = a[i] * b[i];
    return 0;
}
