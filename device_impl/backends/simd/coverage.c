/* Linked into a program that clang has given a flag for each block of code. */
#define UNMEASURED __attribute__((no_sanitize("coverage"), visibility("default")))
#define MOST_BLOCKS (1 << 20)

#ifdef __cplusplus
extern "C" {
#endif

extern char __start___sancov_bools[] __attribute__((weak, visibility("hidden")));
extern char __stop___sancov_bools[] __attribute__((weak, visibility("hidden")));

UNMEASURED void __sanitizer_cov_bool_flag_init(char *start, char *stop) {}
UNMEASURED void __sanitizer_cov_pcs_init(const void *start, const void *stop) {}

/* The number of a block that has run and was not told of before, or -1. */
UNMEASURED long kernelproof_new_block(void) {
    static char told[MOST_BLOCKS];
    static long next;
    for (; next < __stop___sancov_bools - __start___sancov_bools && next < MOST_BLOCKS; next++)
        if (__start___sancov_bools[next] && !told[next]) {
            told[next] = 1;
            return next;
        }
    next = 0;
    return -1;
}

#ifdef __cplusplus
}
#endif
