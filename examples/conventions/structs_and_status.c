// Average pooling as microcontroller libraries call it: structs, a workspace and a status.
#include <stdint.h>

typedef struct {
    void *buffer;
    int32_t size;
} context;

typedef struct {
    int32_t n, h, w, c;
} dims;

typedef struct {
    int32_t stride_w, stride_h, pad_w, pad_h, least, greatest;
} pool_params;

typedef enum { SUCCESS = 0, ARGUMENT_ERROR = -1 } status;

int32_t average_pool_buffer_size(int32_t channels) { return channels * sizeof(int32_t); }

static int32_t clamp(int32_t x, int32_t least, int32_t greatest) {
    return x < least ? least : x > greatest ? greatest : x;
}

status average_pool_s8(const context *ctx, const pool_params *p, const dims *in, const int8_t *src,
                       const dims *window, const dims *out, int8_t *dst) {
    if (ctx->size < average_pool_buffer_size(in->c)) return ARGUMENT_ERROR;
    int32_t *sums = ctx->buffer;
    for (int32_t i = 0; i < out->n * out->h * out->w; i++) {
        int32_t top = i / out->w % out->h * p->stride_h - p->pad_h;
        int32_t left = i % out->w * p->stride_w - p->pad_w;
        int32_t image = i / (out->h * out->w), count = 0;
        for (int32_t c = 0; c < in->c; c++)
            sums[c] = 0;
        for (int32_t y = clamp(top, 0, in->h); y < clamp(top + window->h, 0, in->h); y++)
            for (int32_t x = clamp(left, 0, in->w); x < clamp(left + window->w, 0, in->w); x++) {
                for (int32_t c = 0; c < in->c; c++)
                    sums[c] += src[((image * in->h + y) * in->w + x) * in->c + c];
                count++;
            }
        for (int32_t c = 0; c < in->c; c++) {
            int32_t mean = (sums[c] + (sums[c] > 0 ? count : -count) / 2) / count;
            *dst++ = clamp(mean, p->least, p->greatest);
        }
    }
    return SUCCESS;
}
