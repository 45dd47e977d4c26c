// Writes a large output past the caches, which spares reading each line before overwriting it.
//
// That takes whole, aligned lines. So a kernel asks `reserve` where to put its next bytes, and gets
// a place in a small buffer, from which the lines are streamed out once they are complete.
#pragma once
#include "simd.h"

enum { STREAM_BATCH = 512, LARGEST_RESERVATION = 16384 };

struct stream_buffer {
    // It starts a page, since a store that straddles two pages can take hundreds of cycles.
    _Alignas(PAGE) char buffer[CACHE_LINE + STREAM_BATCH + LARGEST_RESERVATION + CACHE_LINE];
    bool on;
    char *to;      // where the waiting bytes belong
    int64_t bytes; // they lie at the same place within a line in the buffer
};

INLINE void open_stream_buffer(struct stream_buffer *s, bool on) {
    s->on = CAN_STREAM && on;
    s->to = NULL;
    s->bytes = 0;
}

INLINE char *waiting(struct stream_buffer *s) { return s->buffer + (uintptr_t)s->to % CACHE_LINE; }

// Leaves less than a line waiting.
INLINE void send_lines(struct stream_buffer *s) {
    const char *from = waiting(s);
    char *to = s->to;
    int64_t head = -(uintptr_t)to % CACHE_LINE;
    if (s->bytes < head) return;
    if (head) copy_bytes(to, from, head);
    int64_t rest = (uint64_t)(s->bytes - head) % CACHE_LINE, sent = s->bytes - rest;
    for (int64_t i = head; i < sent; i += CACHE_LINE)
        EACH_OF(v, CACHE_LINE / VECTOR_BYTES)
            stream_piece(to + i + v * VECTOR_BYTES, from + i + v * VECTOR_BYTES, VECTOR_BYTES);
    if (rest) memmove(s->buffer, from + sent, CACHE_LINE);
    s->to += sent;
    s->bytes = rest;
}

OUT_OF_LINE void send_all(struct stream_buffer *s) {
    send_lines(s);
    if (s->bytes) copy_bytes(s->to, waiting(s), s->bytes);
    s->bytes = 0;
}

// Where to write the bytes that belong at `to`. All must be written before the next call.
INLINE void *reserve(struct stream_buffer *s, void *to, int64_t bytes) {
    if (!CAN_STREAM || !s->on || bytes > LARGEST_RESERVATION) return to;
    if (to != s->to + s->bytes) {
        send_all(s);
        s->to = to;
    } else if (s->bytes >= STREAM_BATCH) {
        send_lines(s);
    }
    s->bytes += bytes;
    return waiting(s) + s->bytes - bytes;
}

INLINE void close_stream_buffer(struct stream_buffer *s) {
    send_all(s);
    end_stream();
}
