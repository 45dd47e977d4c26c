// Copies between two tensors of any strides. A work item is one element.
#include "runs.h"

INLINE void copy_run(char *to, const char *from, const struct axis *inner, struct run run,
                     int size) {
    for (int64_t i = 0; i < run.count; i++)
        __builtin_memcpy(to + (run.at.of[0] + i * inner->strides[0]) * size,
                         from + (run.at.of[1] + i * inner->strides[1]) * size, size);
}

// With a constant size, each element is one load and one store.
void strided_copy(void *to, const void *from, int32_t size, const struct axis *axes, int64_t begin,
                  int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        if (size == 1) copy_run(to, from, axes, run, 1);
        if (size == 2) copy_run(to, from, axes, run, 2);
        if (size == 4) copy_run(to, from, axes, run, 4);
        if (size == 8) copy_run(to, from, axes, run, 8);
    }
}
