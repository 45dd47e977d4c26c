// Copies the slices that indices name. The axes are the output's, and a work item is one element.
#include "runs.h"

enum operand { DATA, INDICES, OUT };
enum { PIECE = 4 * CACHE_LINE };

struct job {
    const char *data;
    const void *indices;
    char *out;
    int32_t size, index_bytes;
    int64_t extent, stride; // of the indexed axis
    bool stream;
};

// A run's first element in the slice that its index i names. A negative index counts from the end.
INLINE const char *source(struct job job, struct run run, int64_t i) {
    int64_t at = run.at.of[INDICES] + i;
    int64_t index = job.index_bytes == 8 ? ((const int64_t *)job.indices)[at]
                                         : ((const int32_t *)job.indices)[at];
    if (index < 0) index += job.extent;
    return job.data + (run.at.of[DATA] + index * job.stride) * job.size;
}

INLINE void stream_slice(char *to, const char *from, int64_t bytes, const char *next) {
    // The hardware cannot foresee where the next slice lies, so it is read while this is written.
    for (int64_t i = 0, piece; i < bytes; i += piece) {
        piece = min(bytes - i, PIECE - (uintptr_t)(to + i) % PIECE);
        prefetch(next + i, PIECE);
        stream_bytes(to + i, from + i, piece);
    }
}

void gather_slices(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end), next; run.count; run = next) {
        next = next_run(axes, run);
        char *to = job.out + run.at.of[OUT] * job.size;
        int64_t bytes = run.count * job.size;
        if (job.stream && is_streamable(to, bytes))
            stream_slice(to, source(job, run, 0), bytes, source(job, next, 0));
        else
            copy_bytes(to, source(job, run, 0), bytes);
    }
    end_stream();
}

// With a constant size, each element is one load and one store.
INLINE void gather_run(struct job job, struct run run, int size) {
    for (int64_t i = 0; i < run.count; i++)
        __builtin_memcpy(job.out + (run.at.of[OUT] + i) * size, source(job, run, i), size);
}

// Along the last axis, each element has an index of its own.
void gather_elements(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        job.size == 2 ? gather_run(job, run, 2) : gather_run(job, run, 4);
}
