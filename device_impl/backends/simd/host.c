// Runs native code in such a way that an instruction that the host lacks, or the use of an
// undefined symbol, ends the call and not the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#ifdef __cplusplus // CC may be g++
extern "C" {
#endif

// Shared with host.py.
struct state {
    uint64_t undefined, undefined_end; // the addresses that stand for undefined symbols
    uint64_t signal, address;          // why the last call was stopped
} state;

static __thread __attribute__((tls_model("initial-exec"))) sigjmp_buf *volatile resume;
static volatile pthread_t caller; // 0 between calls
static volatile bool relayed;
static struct sigaction earlier[NSIG];

static void pass_on(int number, siginfo_t *info, void *context) {
    if (earlier[number].sa_flags & SA_SIGINFO) {
        earlier[number].sa_sigaction(number, info, context);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void on_signal(int number, siginfo_t *info, void *context) {
    uint64_t address = (uint64_t)info->si_addr;
    bool is_sent = info->si_code <= 0;
    if (is_sent && relayed) {
        if (resume) siglongjmp(*resume, 1);
        return;
    }
    bool is_ours =
        number == SIGILL || (address >= state.undefined && address < state.undefined_end);
    pthread_t waiting = caller;
    if (is_sent || !is_ours || !(resume || waiting || state.signal))
        return pass_on(number, info, context);
    state.signal = number;
    state.address = address;
    if (resume) siglongjmp(*resume, 1);
    // A thread that the kernel has started has nowhere to return to.
    relayed = true;
    if (waiting) pthread_kill(waiting, SIGILL);
    for (;;) pause();
}

static void handle(int number) {
    struct sigaction ours = {.sa_flags = SA_SIGINFO | SA_NODEFER}, old;
    ours.sa_sigaction = on_signal;
    sigaction(number, &ours, &old);
    if (old.sa_sigaction != on_signal) earlier[number] = old;
}

// Called before each launch is bound, since others install handlers too.
void prepare(void) { handle(SIGILL); }

// The block starts with the address of the function that takes it. Tells whether it was stopped.
bool call(void (**block)(void *)) {
    sigjmp_buf here;
    if (state.undefined < state.undefined_end) handle(SIGSEGV);
    if (sigsetjmp(here, 0)) {
        resume = NULL;
        caller = 0;
        return true;
    }
    resume = &here;
    caller = pthread_self();
    (*block)(block);
    resume = NULL;
    caller = 0;
    return false;
}

struct loading {
    void (*function)(void *);
    const char *path;
    Lmid_t name_space;
    long flags;
    void *handle;
    const char *error;
};

// To be run by `call`, as a library's constructors are code like any other.
void load(struct loading *block) {
    block->handle = dlmopen(block->name_space, block->path, block->flags);
    block->error = dlerror();
}

#ifdef __cplusplus
}
#endif
