// Max pooling that needs no arithmetic: of bytes as they are, and the places of maxima.
// A work item is one output row of one image.
#include "pooling.h"

// With this bit flipped, signed bytes sort as unsigned ones.
INLINE uint8_t sign_of(enum type type) { return type == S8 ? 0x80 : 0; }

INLINE void largest_of_any(struct job job, char *to, const char *corner, int64_t height,
                           int64_t width) {
    uint8_t sign = sign_of(job.type);
    for (int64_t c = 0; c < job.channels; c += VECTOR_BYTES) {
        int64_t count = min(VECTOR_BYTES, job.channels - c);
        vbytes largest = {0};
        for (int64_t y = 0; y < height; y++) {
            for (int64_t x = 0; x < width; x++) {
                const char *cell = corner + y * job.in.row + x * job.in.column + c;
                prefetch(cell + job.down.stride * job.in.row, 1);
                largest = larger_bytes(largest, load_bytes(cell, count) ^ sign);
            }
        }
        store_bytes(to + c, largest ^ sign, count);
    }
}

// For a window of up to 3x3 and whole vectors of channels. A cell may be taken more than once.
INLINE void largest_of_nine(struct job job, char *to, const char *corner, int64_t height,
                            int64_t width, bool stream) {
    uint8_t sign = sign_of(job.type);
    int64_t rows[] = {0, height / 2 * job.in.row, (height - 1) * job.in.row};
    int64_t columns[] = {0, width / 2 * job.in.column, (width - 1) * job.in.column};
    for (int64_t c = 0; c < job.channels; c += VECTOR_BYTES, corner += VECTOR_BYTES) {
        vbytes largest = {0};
        // At the usual stride of 2, the next row of outputs needs four new cells for each window.
        EACH_OF(i, 2) prefetch(corner + c + (3 + i) * job.in.row, 2 * VECTOR_BYTES);
        EACH_OF(i, 9) {
            const char *cell = corner + rows[i / 3] + columns[i % 3];
            largest = larger_bytes(largest, load_bytes(cell, VECTOR_BYTES) ^ sign);
        }
        put_vector(to + c, largest ^ sign, stream);
    }
}

// NHWC, with a channel in every byte of a vector.
void nhwc_bytes(struct job job, int64_t begin, int64_t end) {
    bool small = job.down.kernel <= 3 && job.across.kernel <= 3 && job.channels % VECTOR_BYTES == 0;
    bool stream = CAN_STREAM && job.stream && (uintptr_t)job.pooled.data % VECTOR_BYTES == 0;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item / job.down.positions, top = item % job.down.positions;
        struct cells rows = cells_at(job.down, top);
        const char *image = job.image.data + n * job.in.batch + rows.first * job.in.row;
        char *pooled = job.pooled.data + n * job.out.batch + top * job.out.row;
        for (int64_t left = 0; left < job.across.positions; left++, pooled += job.out.column) {
            struct cells columns = cells_at(job.across, left);
            const char *corner = image + columns.first * job.in.column;
            int64_t height = rows.end - rows.first, width = columns.end - columns.first;
            if (small)
                largest_of_nine(job, pooled, corner, height, width, stream);
            else
                largest_of_any(job, pooled, corner, height, width);
        }
    }
    end_stream();
}

// The first maximum's place in each lane's window, by the strides of a dense image.
INLINE vuint first_maximum(struct job job, struct strides dense, int64_t from, struct cells rows,
                           struct cells columns, int64_t count) {
    vfloat largest = splat(-INFINITY);
    vint place = splat_int(rows.first * dense.row + columns.first * dense.column);
    for (int64_t y = rows.first; y < rows.end; y++) {
        for (int64_t x = columns.first; x < columns.end; x++) {
            vfloat value =
                load_real(job.type, job.image, from + y * job.in.row + x * job.in.column, count);
            // The first NaN wins, since the pooled value is NaN then.
            vint larger = ~(value <= largest) & (largest == largest);
            largest = select_float(larger, value, largest);
            place = select_int(larger, splat_int(y * dense.row + x * dense.column), place);
        }
    }
    return (vuint)place;
}

// Fills `pooled` with indices. Channels share a vector only where they are neighbours in memory.
void indices(struct job job, struct strides dense, int64_t begin, int64_t end) {
    int64_t lanes = job.in.channel == 1 && job.out.channel == 1 ? LANES : 1;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item / job.down.positions, y = item % job.down.positions;
        for (int64_t c = 0; c < job.channels; c += lanes) {
            int64_t count = min(lanes, job.channels - c);
            int64_t from = n * job.in.batch + c * job.in.channel;
            int64_t to = n * job.out.batch + c * job.out.channel + y * job.out.row;
            vuint channel = ((vuint)lane_numbers() + (uint32_t)c) * (uint32_t)dense.channel;
            for (int64_t x = 0; x < job.across.positions; x++) {
                vuint place = first_maximum(job, dense, from, cells_at(job.down, y),
                                            cells_at(job.across, x), count);
                store_integers(S32, job.pooled.data, to + x * job.out.column,
                               (vint)(channel + place), count);
            }
        }
    }
}
