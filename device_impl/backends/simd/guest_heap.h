// The heap of emulated code, and what C++ needs at run time. Both emulators build it in.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HEAP_ALIGNMENT = 64 };

static uint64_t heap, heap_end, heap_used, heap_blocks;

// The heap only grows, and starts afresh whenever every block has been freed.
void *guest_aligned_alloc(size_t alignment, size_t size) {
    uint64_t start = heap + heap_used;
    start += -start % (alignment > HEAP_ALIGNMENT ? alignment : HEAP_ALIGNMENT);
    if (start > heap_end || size > heap_end - start) return NULL;
    heap_used = start + size - heap;
    heap_blocks++;
    return (void *)start;
}

void *guest_malloc(size_t size) { return guest_aligned_alloc(HEAP_ALIGNMENT, size); }

void *guest_calloc(size_t count, size_t size) {
    void *block = guest_malloc(count * size);
    return block ? __builtin_memset(block, 0, count * size) : NULL;
}

int guest_posix_memalign(void **block, size_t alignment, size_t size) {
    *block = guest_aligned_alloc(alignment, size);
    return *block == NULL;
}

void guest_free(void *block) {
    if (block && --heap_blocks == 0) heap_used = 0;
}

// For the static variables of C++ functions.
int guest_is_first_use(const bool *used) { return !*used; }
void guest_mark_used(bool *used) { *used = true; }

int guest_do_nothing(void) { return 0; }
