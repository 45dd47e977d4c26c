#include <math.h>
#include <stddef.h>

void rmsnorm(const float *x, const float *weight, float *out, size_t rows, size_t width,
             float epsilon) {
    for (size_t row = 0; row < rows; row++, x += width, out += width) {
        float squares = 0;
        for (size_t i = 0; i < width; i++)
            squares += x[i] * x[i];
        float factor = 1 / sqrtf(squares / width + epsilon);
        for (size_t i = 0; i < width; i++)
            out[i] = x[i] * factor * weight[i];
    }
}
