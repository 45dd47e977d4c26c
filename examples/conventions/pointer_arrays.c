// Max pooling as a micro-kernel: size_t throughout, and for each output pixel an array of pointers
// to the pixels of its window. It loads whole vectors, so it may read past the last channel.
#include <math.h>
#include <stddef.h>
#include <string.h>

typedef float float4 __attribute__((vector_size(16)));

struct minmax_params {
    float least, greatest;
};

void max_pool_c4(size_t pixels, size_t window, size_t channels, const float **input,
                 size_t input_offset, float *output, const struct minmax_params *params) {
    for (; pixels; pixels--, input += window, output += channels) {
        for (size_t c = 0; c < channels; c += 4) {
            float4 best = {params->least, params->least, params->least, params->least}, next;
            for (size_t k = 0; k < window; k++) {
                memcpy(&next, (const char *)(input[k] + c) + input_offset, sizeof next);
                for (int lane = 0; lane < 4; lane++)
                    best[lane] = fminf(fmaxf(best[lane], next[lane]), params->greatest);
            }
            memcpy(output + c, &best, (channels - c < 4 ? channels - c : 4) * sizeof(float));
        }
    }
}
