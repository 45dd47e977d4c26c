// What __builtin_cpu_supports reads on x86. zig's own says that the processor has no feature, so
// that a kernel would never take its fast paths. WORDS are those of the host's libgcc_s.
#pragma GCC visibility push(hidden)

unsigned __cpu_model[] = {WORDS};

int __cpu_indicator_init(void) { return 0; }
