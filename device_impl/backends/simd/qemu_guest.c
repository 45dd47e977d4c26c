// The program that runs under qemu. It maps the worker's memory, calls what qemu.py asks it to, and
// tells how each call ended. It has no C library, since linking one takes zig a minute.
#pragma GCC visibility push(hidden)
#include "guest_heap.h"
#include "qemu_math.h"

enum { REGISTERS = 8, REQUESTS = 0, REPLIES = 1 }; // the last two are file descriptors
enum request { CALL, MAP, UNMAP, RESUME, ABANDON };
enum reply { DONE, SIGNALLED, CALLED_STUB, LEFT_STREAMING };

// As in qemu.py.
struct message {
    uint64_t kind, stub, integers[REGISTERS], floats[REGISTERS], caller;
};

enum { READ = 63, WRITE = 64, EXIT = 93, SIGALTSTACK = 132, SIGACTION = 134 };
enum { MUNMAP = 215, MMAP = 222, SHARED_AND_FIXED = 0x11, READ_AND_WRITE = 3 };
enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11 };
enum { SA_SIGINFO = 4, SA_ONSTACK = 0x8000000, SA_NODEFER = 0x40000000 };

#if __aarch64__
enum { PC = 55, RETURN_ADDRESS = 53 }; // words into a ucontext_t
#else
enum { PC = 22, RETURN_ADDRESS = 23 };
#endif

// In qemu_guest.S.
long system_call(long a, long b, long c, long d, long e, long f, long number);
_Noreturn void serve_on(uint64_t stack); // also sets the default rounding
bool leave_streaming_mode(void);         // tells whether it was on
void stubs(void);

static int memory; // the descriptor of the shared file
static struct message ending;

static long map(uint64_t address, uint64_t size, int rights) {
    return system_call(address, size, rights, SHARED_AND_FIXED, memory, address - ARENA, MMAP);
}

static void exchange(struct message *message) {
    system_call(REPLIES, (long)message, sizeof *message, 0, 0, 0, WRITE);
    if (system_call(REQUESTS, (long)message, sizeof *message, 0, 0, 0, READ) != sizeof *message)
        system_call(0, 0, 0, 0, 0, 0, EXIT);
}

// Each request starts on an empty stack, so no call can spoil the next by the registers that it
// fails to restore. The stack is in the worker's memory, since printf may be given a pointer to it.
static _Noreturn void end_with(struct message reply) {
    ending = reply;
    serve_on(STACK);
}

_Noreturn void serve(void) {
    struct message request = ending;
    exchange(&request);
    uint64_t *x = request.integers, result = 0;
    if (request.kind == MAP) result = map(x[0], x[1], x[2]);
    if (request.kind == UNMAP) result = system_call(x[0], x[1], 0, 0, 0, 0, MUNMAP);
    if (request.kind == CALL) ((void (*)(uint64_t))x[0])(x[1]);
    if (leave_streaming_mode()) end_with((struct message){LEFT_STREAMING});
    end_with((struct message){DONE, .integers = {result}});
}

// A stub has saved its argument registers, and takes the result from the first of each kind. The
// worker abandons a call of a function that does not return.
void on_stub(struct message *call) {
    call->kind = CALLED_STUB;
    exchange(call);
    if (call->kind == ABANDON) end_with((struct message){DONE});
}

static void on_signal(int number, const uint64_t *info, const uint64_t *context) {
    uint64_t address = info[2];
    end_with((struct message){SIGNALLED,
                              .integers = {number, address, context[PC], context[RETURN_ADDRESS]}});
}

_Noreturn void _start(void) {
    static char signal_stack[1 << 18]; // SME's state alone can take 64 KiB
    // Nothing relocates this program, so no address may become a constant in its data.
    volatile uint64_t stack = (uint64_t)signal_stack, handler = (uint64_t)on_signal;
    volatile uint64_t first_stub = (uint64_t)stubs;
    uint64_t alternate[] = {stack, 0, sizeof signal_stack};
    uint64_t action[4] = {handler, SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    const int signals[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV};
    system_call((long)alternate, 0, 0, 0, 0, 0, SIGALTSTACK);
    for (int i = 0; i < 5; i++) system_call(signals[i], (long)action, 0, 8, 0, 0, SIGACTION);
    heap = HEAP;
    heap_end = HEAP + HEAP_BYTES;
    system_call(REQUESTS, (long)&memory, sizeof memory, 0, 0, 0, READ);
    map(ARENA, STACK_BYTES, READ_AND_WRITE);
    end_with((struct message){DONE, .integers = {first_stub}});
}

// These run in the guest, so that they meet the same unreadable pages as the kernel does.
typedef uint64_t __attribute__((aligned(1), may_alias)) word;

void *guest_memmove(void *to, const void *from, size_t size) {
    char *t = to;
    const char *f = from;
    if ((uintptr_t)t - (uintptr_t)f < size) {
        while (size--) t[size] = f[size];
        return to;
    }
    for (; size >= sizeof(word); size -= sizeof(word), t += sizeof(word), f += sizeof(word))
        *(word *)t = *(const word *)f;
    while (size--) *t++ = *f++;
    return to;
}

void *guest_memset(void *to, int value, size_t size) {
    char *t = to;
    for (; size >= sizeof(word); size -= sizeof(word), t += sizeof(word))
        *(word *)t = UINT64_MAX / UINT8_MAX * (uint8_t)value;
    while (size--) *t++ = value;
    return to;
}

int guest_memcmp(const uint8_t *x, const uint8_t *y, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (x[i] != y[i]) return x[i] - y[i];
    return 0;
}

// The compiler calls these for structs.
void *memcpy(void *, const void *, size_t) __attribute__((alias("guest_memmove")));
void *memset(void *, int, size_t) __attribute__((alias("guest_memset")));
