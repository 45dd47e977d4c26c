// The other side of `kernelproof export`: reads manifest.txt, runs a kernel on each case and writes
// the outputs for `kernelproof verify`. It needs C99, stdio and a little-endian processor.
//
//     cc -O2 -o board board.c && ./board DIR

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 512 };

typedef struct {
    char file[LINE], initial[LINE];
    size_t bytes;
    int shape[4]; // batch, channels, height, width
} Tensor;

typedef struct {
    Tensor input, output;
    int kernel[2], stride[2], pad[4]; // the pad is top, bottom, left, right
} Case;

// The kernel under test: F32 max pooling in NCHW.
static void max_pool(const Case *c, const float *src, float *dst) {
    const int height = c->input.shape[2], width = c->input.shape[3];
    for (int plane = 0; plane < c->input.shape[0] * c->input.shape[1]; plane++) {
        for (int oy = 0; oy < c->output.shape[2]; oy++) {
            for (int ox = 0; ox < c->output.shape[3]; ox++) {
                const int top = oy * c->stride[0] - c->pad[0], left = ox * c->stride[1] - c->pad[2];
                const int y0 = top < 0 ? 0 : top, x0 = left < 0 ? 0 : left;
                float best = src[y0 * width + x0];
                for (int y = y0; y < top + c->kernel[0] && y < height; y++) {
                    for (int x = x0; x < left + c->kernel[1] && x < width; x++) {
                        const float value = src[y * width + x];
                        best = value > best || best != best ? value : best;
                    }
                }
                *dst++ = best;
            }
        }
        src += height * width;
    }
}

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "board: cannot use %s\n", what);
        exit(1);
    }
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    require(snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path, folder);
    FILE *file = fopen(path, mode);
    require(file != NULL, path);
    return file;
}

static void *load(const char *folder, const char *name, size_t bytes) {
    FILE *file = open_in(folder, name, "rb");
    void *data = malloc(bytes + 1);
    require(data && fread(data, 1, bytes, file) == bytes, name);
    fclose(file);
    return data;
}

static void run(const char *folder, const Case *c) {
    float *src = load(folder, c->input.file, c->input.bytes);
    // The output starts from values that cannot be right, so what the kernel skips will show.
    float *dst = load(folder, c->output.initial, c->output.bytes);
    max_pool(c, src, dst);
    FILE *file = open_in(folder, c->output.file, "wb");
    require(fwrite(dst, 1, c->output.bytes, file) == c->output.bytes, c->output.file);
    require(fclose(file) == 0, c->output.file);
    free(src);
    free(dst);
}

int main(int argc, char **argv) {
    require(argc == 2, "these arguments; give the folder of an export");
    FILE *manifest = open_in(argv[1], "manifest.txt", "r");
    char line[LINE];
    require(fgets(line, LINE, manifest) && !strcmp(line, "kernelproof-export 1\n"), "this version");

    // Each sscanf matches one kind of line, and the lines that none matches are not needed here.
    Case c = {0};
    Tensor *tensor = &c.input;
    while (fgets(line, LINE, manifest)) {
        if (sscanf(line, "input %s", c.input.file) == 1) tensor = &c.input;
        if (sscanf(line, "output %s", c.output.file) == 1) tensor = &c.output;
        int *shape = tensor->shape, *pad = c.pad;
        sscanf(line, "initial %s", tensor->initial);
        sscanf(line, "bytes %zu", &tensor->bytes);
        sscanf(line, "shape %d %d %d %d", &shape[0], &shape[1], &shape[2], &shape[3]);
        sscanf(line, "parameter kernel %d %d", &c.kernel[0], &c.kernel[1]);
        sscanf(line, "parameter stride %d %d", &c.stride[0], &c.stride[1]);
        sscanf(line, "parameter pad %d %d %d %d", &pad[0], &pad[1], &pad[2], &pad[3]);
        if (!strcmp(line, "end\n")) run(argv[1], &c);
    }
    return fclose(manifest);
}
