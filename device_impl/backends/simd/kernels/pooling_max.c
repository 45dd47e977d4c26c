// Max pooling that needs no arithmetic: of bytes as they are, and the places of maxima.
// A work item is one output row of one image.
#include "pooling.h"

// NHWC, with a channel in every byte of a vector.
void nhwc_bytes(struct job job, enum type type, int64_t begin, int64_t end) {
    uint8_t sign =
        type == S8 ? 0x80 : 0; // with this bit flipped, signed bytes sort as unsigned ones
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item / job.down.positions, top = item % job.down.positions;
        const char *image = job.image.data + n * job.in.batch;
        char *pooled = job.pooled.data + n * job.out.batch + top * job.out.row;
        struct cells rows = cells_at(job.down, top);
        for (int64_t left = 0; left < job.across.positions; left++, pooled += job.out.column) {
            struct cells columns = cells_at(job.across, left);
            for (int64_t c = 0; c < job.channels; c += VECTOR_BYTES) {
                int64_t count = min(VECTOR_BYTES, job.channels - c);
                vbytes largest = {0};
                for (int64_t y = rows.first; y < rows.end; y++) {
                    for (int64_t x = columns.first; x < columns.end; x++) {
                        const char *cell = image + y * job.in.row + x * job.in.column;
                        prefetch(cell + c + job.down.stride * job.in.row, 1);
                        largest = larger_bytes(largest, load_bytes(cell + c, count) ^ sign);
                    }
                }
                store_bytes(pooled + c, largest ^ sign, count);
            }
        }
    }
}

// The first maximum's place in each lane's window, by the strides of a dense image.
INLINE vuint first_maximum(struct job job, enum type type, struct strides dense, int64_t from,
                           struct cells rows, struct cells columns, int64_t count) {
    vfloat largest = splat(-INFINITY);
    vint place = splat_int(rows.first * dense.row + columns.first * dense.column);
    for (int64_t y = rows.first; y < rows.end; y++) {
        for (int64_t x = columns.first; x < columns.end; x++) {
            vfloat value =
                load_real(type, job.image, from + y * job.in.row + x * job.in.column, count);
            // The first NaN wins, since the pooled value is NaN then.
            vint larger = ~(value <= largest) & (largest == largest);
            largest = select_float(larger, value, largest);
            place = select_int(larger, splat_int(y * dense.row + x * dense.column), place);
        }
    }
    return (vuint)place;
}

// Fills `pooled` with indices. Channels share a vector only where they are neighbours in memory.
void indices(struct job job, enum type type, struct strides dense, int64_t begin, int64_t end) {
    int64_t lanes = job.in.channel == 1 && job.out.channel == 1 ? LANES : 1;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item / job.down.positions, y = item % job.down.positions;
        for (int64_t c = 0; c < job.channels; c += lanes) {
            int64_t count = min(lanes, job.channels - c);
            int64_t from = n * job.in.batch + c * job.in.channel;
            int64_t to = n * job.out.batch + c * job.out.channel + y * job.out.row;
            vuint channel = ((vuint)lane_numbers() + (uint32_t)c) * (uint32_t)dense.channel;
            for (int64_t x = 0; x < job.across.positions; x++) {
                vuint place = first_maximum(job, type, dense, from, cells_at(job.down, y),
                                            cells_at(job.across, x), count);
                store_integers(S32, job.pooled.data, to + x * job.out.column,
                               (vint)(channel + place), count);
            }
        }
    }
}
