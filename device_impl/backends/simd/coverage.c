/* Linked into a program that clang has given a flag and a counter for each block of code. */
#define UNMEASURED __attribute__((no_sanitize("coverage"), visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

extern char __start___sancov_bools[] __attribute__((weak, visibility("hidden")));
extern char __stop___sancov_bools[] __attribute__((weak, visibility("hidden")));
extern char __start___sancov_cntrs[] __attribute__((weak, visibility("hidden")));

UNMEASURED void __sanitizer_cov_8bit_counters_init(char *start, char *stop) {}
UNMEASURED void __sanitizer_cov_bool_flag_init(char *start, char *stop) {}
UNMEASURED void __sanitizer_cov_pcs_init(const void *start, const void *stop) {}

/* Twice the number of a block that has run, plus 1 if it ran more than once; at the end, -1.
   A counter wraps at 256, so only the flag tells whether its block ran. */
UNMEASURED long kernelproof_next_block(void) {
    static long next;
    for (; next < __stop___sancov_bools - __start___sancov_bools; next++)
        if (__start___sancov_bools[next]) {
            int is_repeated = __start___sancov_cntrs[next] != 1;
            __start___sancov_bools[next] = __start___sancov_cntrs[next] = 0;
            return 2 * next + is_repeated;
        }
    next = 0;
    return -1;
}

#ifdef __cplusplus
}
#endif
