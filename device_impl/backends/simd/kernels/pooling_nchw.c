// NCHW pooling. A work item is one output row of one plane.
#include "pooling.h"
#include "stream_buffer.h"

enum { TILE = 256, BAND = 8, WIDEST_KERNEL = 64, LONGEST_STRIDE = 4 };
enum { LONGEST_LINE = (TILE + LANES) * LONGEST_STRIDE + WIDEST_KERNEL + 3 * LANES };

INLINE int64_t whole_vectors(int64_t count) { return divide_up(count, LANES) * LANES; }

INLINE int64_t plane_start(struct strides s, int64_t channels, int64_t plane) {
    return plane / channels * s.batch + plane % channels * s.channel;
}

// Up to TILE output columns. Each of their rows is pooled down into a line, then across that. Each
// step takes BAND rows at a time, since a load waits for fresh stores that it straddles.
struct tile {
    int64_t left, count;
    int64_t first_cell, cells, margin; // the image's columns, and how many pads come before them
    float *lines;  // the first cell of the first line. Outside the image they stay neutral.
    int64_t pitch; // of the lines, which lie close together and are aligned
    float height;  // what the windows count downwards in `reciprocals`
    _Alignas(VECTOR_BYTES) float widths[TILE], reciprocals[TILE]; // of the divisors
};

INLINE vfloat joined_three(enum kind kind, vfloat a, vfloat b, vfloat c) {
    if (kind != MAX) return a + b + c;
    return (vfloat)((vint)at_least(at_least(a, b), c) | ((b != b) | (c != c)));
}

INLINE void pool_three(enum kind kind, float *to, const float *from, int64_t row_stride) {
    store_floats(to, joined_three(kind, load_floats(from), load_floats(from + row_stride),
                                  load_floats(from + 2 * row_stride)));
}

INLINE void pool_down(enum kind kind, const struct job *job, struct reach r, float *line,
                      const char *ahead) {
    int64_t last = r.length - LANES, pace = job->down.stride * VECTOR_BYTES / 2;
    if (job->type != F32 || job->kind != kind || r.cells != 3 || last < 0)
        return pool_into_lines(job, r, line, false);
    // The commonest case. The last vector overlaps the one before.
    const float *from = (const float *)job->image.data + r.from;
    for (; r.lines > 0; r.lines--, from += r.step, line += r.pitch) {
        for (int64_t x = 0; x < last; x += LANES, ahead += pace) {
            prefetch(ahead, 1);
            pool_three(kind, line + x, from + x, r.stride);
        }
        prefetch(ahead, 1);
        ahead += pace;
        pool_three(kind, line + last, from + last, r.stride);
    }
}

INLINE vfloat load_strided(const float *from, int64_t stride) {
    if (stride == 1) return load_floats(from);
    if (stride == 2) return even_lanes(load_floats(from), load_floats(from + LANES));
    vfloat v;
    EACH_OF(lane, LANES) v[lane] = from[lane * stride];
    return v;
}

// The rows of results follow one another. Whole vectors are written, so there must be room to
// spare.
INLINE void pool_across(enum kind kind, const struct tile *tile, float *results, int64_t rows,
                        int64_t kernel, int64_t stride, const char *ahead) {
    int64_t length = tile->count, pitch = tile->pitch,
            pace = min(stride, 2) * min(stride, 2) * VECTOR_BYTES / 2;
    for (const float *line = tile->lines - tile->margin; rows > 0;
         rows--, line += pitch, results += length) {
        for (int64_t x = 0; x < length; x += LANES, ahead += pace) {
            prefetch(ahead, pace);
            const float *window = line + x * stride;
            vfloat total = load_strided(window, stride);
            if (kernel == 2)
                total = joined(kind, total, load_strided(window + 1, stride));
            else if (kernel == 3)
                total = joined_three(kind, total, load_strided(window + 1, stride),
                                     load_strided(window + 2, stride));
            else
                for (int64_t kx = 1; kx < kernel; kx++)
                    total = joined(kind, total, load_strided(window + kx, stride));
            store_floats(results + x, finished(kind, total, load_floats(tile->reciprocals + x)));
        }
    }
}

// The commonest sizes are passed on as constants. The kind is MAX or else AVG, which stands for L2
// too.
INLINE void pool_band(enum kind kind, const struct job *job, struct tile *tile, float *results,
                      struct reach r) {
    int64_t kernel = job->across.kernel, stride = job->across.stride;
    // Each pass prefetches half of a later band, so that memory is never idle.
    int64_t step = r.step * size_of(job->type);
    const char *first_half = job->image.data + r.from * size_of(job->type) + BAND * step + PAGE;
    const char *ahead = first_half + r.lines * step / 2;
    pool_down(kind, job, r, tile->lines, first_half);
    if (kind == AVG && job->kind == L2)
        return pool_across(L2, tile, results, r.lines, kernel, stride, ahead);
    if (kernel == 3 && stride == 1) return pool_across(kind, tile, results, r.lines, 3, 1, ahead);
    if (kernel == 3 && stride == 2) return pool_across(kind, tile, results, r.lines, 3, 2, ahead);
    if (kernel == 2 && stride == 2) return pool_across(kind, tile, results, r.lines, 2, 2, ahead);
    pool_across(kind, tile, results, r.lines, kernel, stride, ahead);
}

INLINE void set_height(struct tile *tile, float height) {
    if (height == tile->height) return;
    tile->height = height;
    for (int64_t x = 0; x < tile->count; x += LANES)
        store_floats(tile->reciprocals + x, 1 / (height * load_floats(tile->widths + x)));
}

// Rows `top` up to `bottom` of one plane. A row whose windows reach past it is a band by itself.
INLINE void pool_plane(const struct job *job, struct tile *tile, struct stream_buffer *output,
                       int64_t plane, int64_t top, int64_t bottom) {
    _Alignas(VECTOR_BYTES) float room[BAND * TILE + LANES];
    struct slide down = job->down;
    int64_t size = size_of(job->type),
            from = plane_start(job->in, job->channels, plane) + tile->first_cell;
    int64_t interior_end = min(bottom, (down.size + down.before - down.kernel) / down.stride + 1);
    char *pooled =
        job->pooled.data + (plane_start(job->out, job->channels, plane) + tile->left) * size;
    bool as_they_are = output->on && job->type == F32 && job->activation.name == IDENTITY;
    for (int64_t y = top, rows; y < bottom; y += rows) {
        struct cells cells = cells_at(down, y);
        int64_t height = cells.end - cells.first, stride = job->in.row;
        rows = height == down.kernel ? min(BAND, interior_end - y) : 1;
        struct reach r = {from + cells.first * stride, tile->cells, height, stride, rows,
                          down.stride * stride,        tile->pitch, PAGE};
        char *to = reserve(output, pooled + y * job->out.row * size, rows * tile->count * size);
        float *results = as_they_are ? (float *)to : room;
        if (job->kind == MAX) {
            pool_band(MAX, job, tile, results, r);
        } else {
            set_height(tile, counted(down, y, job->exclude_padding));
            pool_band(AVG, job, tile, results, r);
        }
        int64_t together = job->out.row == tile->count ? rows : 1;
        for (int64_t row = 0; row < rows && !as_they_are; row += together)
            store_line(job, to + row * job->out.row * size, room + row * tile->count,
                       together * tile->count);
    }
}

// Neighbouring outputs in the lanes. The window is within WIDEST_KERNEL and LONGEST_STRIDE.
void nchw_rows(const struct job *job, int64_t begin, int64_t end) {
    struct slide across = job->across;
    int64_t rows = job->down.positions;
    _Alignas(PAGE) float lines[BAND * LONGEST_LINE];
    struct tile tile;
    struct stream_buffer output;
    open_stream_buffer(&output, job->stream && across.positions <= TILE);
    for (tile.left = 0; tile.left < across.positions; tile.left += TILE) {
        tile.count = min(TILE, across.positions - tile.left);
        tile.first_cell = cells_at(across, tile.left).first;
        tile.cells = cells_at(across, tile.left + tile.count - 1).end - tile.first_cell;
        tile.margin = max(across.before - tile.left * across.stride, 0);
        tile.height = 0;
        for (int64_t x = 0; x < whole_vectors(tile.count); x++)
            tile.widths[x] =
                counted(across, tile.left + min(x, tile.count - 1), job->exclude_padding);
        tile.lines = lines + whole_vectors(tile.margin);
        tile.pitch = whole_vectors((tile.count + LANES) * across.stride + across.kernel + LANES);
        for (int64_t x = 0; x < BAND * tile.pitch; x += LANES)
            store_floats(lines + x, splat(neutral(job->kind)));
        for (int64_t plane = begin / rows; plane * rows < end; plane++)
            pool_plane(job, &tile, &output, plane, max(begin - plane * rows, 0),
                       min(end - plane * rows, rows));
    }
    close_stream_buffer(&output);
}

INLINE vfloat pool_window(const struct job *job, int64_t from, struct cells rows,
                          struct cells columns) {
    _Alignas(VECTOR_BYTES) float line[TILE + LANES];
    int64_t width = columns.end - columns.first, height = rows.end - rows.first;
    if (width == job->in.row) width *= height, height = 1; // whole rows of a dense plane
    from += rows.first * job->in.row + columns.first;
    vfloat totals = splat(neutral(job->kind)), total = totals;
    for (int64_t done = 0; done < width; done += TILE) {
        struct reach r = {from + done,  min(TILE, width - done), height, job->in.row, 1,
                          .ahead = PAGE};
        pool_into_lines(job, r, line, false);
        for (int64_t x = 0; x < r.length; x += LANES)
            totals = joined(job->kind, totals, load_floats(line + x));
    }
    for (int lane = 0; lane < LANES; lane++) total = joined(job->kind, total, splat(totals[lane]));
    return total;
}

// One window's cells in the lanes, for global pooling and other large windows.
void nchw_windows(const struct job *job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        int64_t plane = item / job->down.positions, y = item % job->down.positions;
        int64_t from = plane_start(job->in, job->channels, plane);
        int64_t to = plane_start(job->out, job->channels, plane) + y * job->out.row;
        for (int64_t x = 0; x < job->across.positions; x++) {
            vfloat total = pool_window(job, from, cells_at(job->down, y), cells_at(job->across, x));
            float divisor = counted(job->down, y, job->exclude_padding) *
                            counted(job->across, x, job->exclude_padding);
            float result[LANES];
            store_floats(result, finished(job->kind, total, splat(1 / divisor)));
            store_line(job, job->pooled.data + (to + x) * size_of(job->type), result, 1);
        }
    }
}
