#include <stddef.h>

typedef long long line __attribute__((vector_size(64)));

void *memcpy(void *dst, const void *src, size_t count);

void copy_library(const char *src, char *dst, size_t item_bytes, size_t begin, size_t end) {
    memcpy(dst + begin * item_bytes, src + begin * item_bytes, (end - begin) * item_bytes);
}

// Streaming stores spare the read of each line that is about to be overwritten.
void copy_streaming(const line *src, line *dst, size_t item_bytes, size_t begin, size_t end) {
    size_t lines = item_bytes / sizeof(line);
    for (size_t i = begin * lines; i < end * lines; i++) {
#if __has_builtin(__builtin_nontemporal_store)
        __builtin_nontemporal_store(src[i], &dst[i]);
#else
        dst[i] = src[i];
#endif
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
