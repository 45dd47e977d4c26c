// Loads and stores of fewer than 16 bytes, for targets that cannot mask bytes.
typedef uint64_t vwords __attribute__((vector_size(16)));

// Fewer than 8 bytes, in pieces of 4, 2 and 1.
INLINE uint64_t load_word(const char *from, int64_t bytes) {
    uint64_t word = 0;
#pragma GCC unroll 3
    for (int size = 4; size > 0; size /= 2) {
        uint32_t piece = 0;
        int64_t at = bytes & -2 * size;
        if (bytes & size) memcpy(&piece, from + at, size);
        word |= (uint64_t)piece << 8 * at;
    }
    return word;
}

INLINE void store_word(char *to, uint64_t word, int64_t bytes) {
#pragma GCC unroll 3
    for (int size = 4; size > 0; size /= 2) {
        int64_t at = bytes & -2 * size;
        uint32_t piece = word >> 8 * at;
        if (bytes & size) memcpy(to + at, &piece, size);
    }
}

OUT_OF_LINE vwords load_tail(const char *from, int64_t bytes) {
    if (bytes < 8) return (vwords){load_word(from, bytes)};
    uint64_t low;
    memcpy(&low, from, 8);
    return (vwords){low, load_word(from + 8, bytes - 8)};
}

OUT_OF_LINE void store_tail(char *to, vwords v, int64_t bytes) {
    uint64_t low = v[0];
    if (bytes < 8) return store_word(to, low, bytes);
    memcpy(to, &low, 8);
    store_word(to + 8, v[1], bytes - 8);
}

// As two pieces of a constant size, which may overlap.
INLINE void copy_ends(char *to, const char *from, int64_t bytes, int size) {
    char first[16], last[16];
    memcpy(first, from, size);
    memcpy(last, from + bytes - size, size);
    memcpy(to, first, size);
    memcpy(to + bytes - size, last, size);
}

// Fewer than 32 bytes.
#define HAS_COPY_SHORT
INLINE void copy_short(char *to, const char *from, int64_t bytes) {
    if (bytes >= 16) return copy_ends(to, from, bytes, 16);
    if (bytes >= 8) return copy_ends(to, from, bytes, 8);
    if (bytes >= 4) return copy_ends(to, from, bytes, 4);
    if (bytes >= 2) return copy_ends(to, from, bytes, 2);
    if (bytes) *to = *from;
}
