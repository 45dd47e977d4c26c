// The part of the Arm emulator that runs on every memory access and library call, where Python
// would be too slow. Guest addresses are host addresses, so pointers need no translation.
#include "guest_heap.h"
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unicorn/unicorn.h>

enum { REGISTERS = 8, STUB_BYTES = 8, SUPERVISOR_CALL = 2, MAX_RANK = 6 };

// A tensor's elements: rows without gaps, repeated along axes that are listed widest stride first.
struct tensor {
    uint64_t start, end, overread, row_bytes, rank;
    struct {
        uint64_t stride, last;
    } axes[MAX_RANK];
};

enum stop { RETURNED, READ, WROTE, JUMPED, TRAPPED, CALLED_STUB };

// Shared with emulator.py.
struct {
    uint64_t arena, arena_bytes; // code, stack and heap, all of which the guest may use
    uint64_t stubs, heap, heap_end;
    void *const *host_functions; // one for each stub; NULL where Python is to take over
    const struct tensor *tensors;
    uint64_t tensor_count;
    uint64_t stop, address, size; // why a run ended, and the access or the stub at fault
    uint64_t pc, caller;
} state;

static uc_engine *engine;
static uc_hook below_arena, above_arena, invalid_in_arena;

static void stop(enum stop reason, uint64_t address, uint64_t size) {
    if (state.stop == RETURNED) {
        state.stop = reason;
        state.address = address;
        state.size = size;
        uc_reg_read(engine, UC_ARM64_REG_PC, &state.pc);
        uc_reg_read(engine, UC_ARM64_REG_LR, &state.caller);
    }
    uc_emu_stop(engine);
}

// The end of the permitted bytes that start at `address`, which is `address` if there are none.
static uint64_t permitted_until(uint64_t address, enum stop access) {
    if (address - state.arena < state.arena_bytes) return state.arena + state.arena_bytes;
    for (const struct tensor *t = state.tensors; t < state.tensors + state.tensor_count; t++) {
        uint64_t slack = access == READ ? t->overread : 0;
        if (address < t->start || address >= t->end + slack) continue;
        uint64_t in_row = address - t->start;
        for (uint64_t i = 0; i < t->rank; i++) {
            uint64_t index = in_row / t->axes[i].stride;
            in_row -= (index < t->axes[i].last ? index : t->axes[i].last) * t->axes[i].stride;
        }
        if (in_row < t->row_bytes + slack) return address - in_row + t->row_bytes + slack;
    }
    return address;
}

static bool permitted(uint64_t address, uint64_t size, enum stop access) {
    for (uint64_t next = address; next - address < size;) {
        uint64_t end = permitted_until(next, access);
        if (end == next) {
            stop(access, next, size);
            return false;
        }
        next = end;
    }
    return true;
}

static bool on_access(uc_engine *uc, uc_mem_type type, uint64_t address, int size) {
    if (type == UC_MEM_FETCH_UNMAPPED || type == UC_MEM_FETCH_PROT) {
        stop(JUMPED, address, size);
        return false;
    }
    bool reads = type == UC_MEM_READ || type == UC_MEM_READ_UNMAPPED || type == UC_MEM_READ_PROT;
    bool mapped = type == UC_MEM_READ || type == UC_MEM_WRITE;
    enum stop access = reads ? READ : WROTE;
    if (permitted(address, size, access) && !mapped) stop(access, address, size);
    return false;
}

// Both machines pass integers and floats in separate registers, and x86-64 returns this struct in
// the first of each. So one call forwards any function of scalars, whatever its signature.
struct result {
    uint64_t integer;
    double real;
};
typedef struct result any_function(uint64_t first, ...);

static void on_exception(uc_engine *uc, uint32_t number) {
    uint64_t pc, x[REGISTERS];
    double d[REGISTERS];
    uc_reg_read(uc, UC_ARM64_REG_PC, &pc);
    if (number != SUPERVISOR_CALL || pc - state.stubs >= state.heap - state.stubs)
        return stop(TRAPPED, pc, number);
    uint64_t stub = (pc - state.stubs) / STUB_BYTES;
    any_function *function = (any_function *)state.host_functions[stub];
    if (!function) return stop(CALLED_STUB, stub, 0);
    for (int i = 0; i < REGISTERS; i++) {
        uc_reg_read(uc, UC_ARM64_REG_X0 + i, &x[i]);
        uc_reg_read(uc, UC_ARM64_REG_D0 + i, &d[i]);
    }
    struct result result = function(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], //
                                    d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]);
    uc_reg_write(uc, UC_ARM64_REG_X0, &result.integer);
    uc_reg_write(uc, UC_ARM64_REG_D0, &result.real);
}

void *guest_memmove(void *to, const void *from, size_t size) {
    bool legal = permitted((uint64_t)from, size, READ) && permitted((uint64_t)to, size, WROTE);
    return legal ? memmove(to, from, size) : to;
}

void *guest_memset(void *to, int value, size_t size) {
    return permitted((uint64_t)to, size, WROTE) ? memset(to, value, size) : to;
}

int guest_memcmp(const void *x, const void *y, size_t size) {
    bool legal = permitted((uint64_t)x, size, READ) && permitted((uint64_t)y, size, READ);
    return legal ? memcmp(x, y, size) : 0;
}

static int hook_accesses(uc_hook *hook, int types, uint64_t first, uint64_t last) {
    return uc_hook_add(engine, hook, types, on_access, NULL, first, last);
}

// A hook costs many times what the access does, so the arena, with the stack, is left without one.
int open_engine(void) {
    uint64_t vector_unit_on = 3 << 20, past_arena = state.arena + state.arena_bytes;
    int accesses = UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE;
    uc_hook hook;
    heap = state.heap;
    heap_end = state.heap_end;
    return uc_open(UC_ARCH_ARM64, UC_MODE_ARM, &engine) ||
           uc_ctl_set_cpu_model(engine, UC_CPU_ARM64_MAX) ||
           uc_reg_write(engine, UC_ARM64_REG_CPACR_EL1, &vector_unit_on) ||
           hook_accesses(&below_arena, accesses, 0, state.arena - 1) ||
           hook_accesses(&above_arena, accesses, past_arena, UINT64_MAX) ||
           hook_accesses(&hook, UC_HOOK_MEM_INVALID, 0, state.arena - 1) ||
           hook_accesses(&invalid_in_arena, UC_HOOK_MEM_INVALID, state.arena, past_arena - 1) ||
           hook_accesses(&hook, UC_HOOK_MEM_INVALID, past_arena, UINT64_MAX) ||
           uc_hook_add(engine, &hook, UC_HOOK_INTR, on_exception, NULL, 0, UINT64_MAX);
}

int map(uint64_t address, uint64_t size, bool executable) {
    uint32_t rights = UC_PROT_READ | UC_PROT_WRITE | (executable ? UC_PROT_EXEC : 0);
    return uc_mem_map_ptr(engine, address, size, rights, (void *)address);
}

int unmap(uint64_t address, uint64_t size) { return uc_mem_unmap(engine, address, size); }

// Calls a guest function, which returns to the first stub.
void run(uint64_t function, uint64_t argument, uint64_t stack) {
    uint64_t default_rounding = 0;
    uc_reg_write(engine, UC_ARM64_REG_X0, &argument);
    uc_reg_write(engine, UC_ARM64_REG_FPCR, &default_rounding);
    uc_reg_write(engine, UC_ARM64_REG_SP, &stack);
    uc_reg_write(engine, UC_ARM64_REG_LR, &state.stubs);
    state.stop = RETURNED;
    uc_err error = uc_emu_start(engine, function, 0, 0, 0);
    uint64_t pc;
    uc_reg_read(engine, UC_ARM64_REG_PC, &pc);
    if (error || state.stop == RETURNED) stop(pc ? TRAPPED : JUMPED, pc, 0);
}

// Unicorn's own page table calls every page executable, and stores to such pages are slow.
static bool on_new_page(uc_engine *uc, uint64_t page, uc_mem_type type, uc_tlb_entry *entry) {
    entry->paddr = page;
    entry->perms = type == UC_MEM_FETCH ? UC_PROT_ALL : UC_PROT_READ | UC_PROT_WRITE;
    return true;
}

// While there is any hook on accesses, all of them take a slow path, even those to the stack.
void check_only_pages(void) {
    uc_hook hook;
    if (!below_arena) return;
    uc_hook_del(engine, below_arena);
    uc_hook_del(engine, above_arena);
    uc_hook_del(engine, invalid_in_arena);
    below_arena = 0;
    uc_hook_add(engine, &hook, UC_HOOK_TLB_FILL, on_new_page, NULL, 0, UINT64_MAX);
    uc_ctl_tlb_mode(engine, UC_TLB_VIRTUAL);
    run(state.stubs, 0, 0); // unicorn forgets deleted hooks only at the end of a run
}
