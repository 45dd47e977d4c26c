// Loaded before Mesa, so that its calls of LLVMBuildStore arrive here. loop_cap.py says why.

typedef struct {
    const char *file;
    void *base;
    const char *symbol;
    void *address;
} Dl_info;

int dladdr(const void *address, Dl_info *info);
void *dlopen(const char *file, int mode);
void *dlsym(void *library, const char *name);
int strcmp(const char *a, const char *b);

enum { RTLD_LAZY = 1, RTLD_NOLOAD = 4 };

void *LLVMBuildStore(void *builder, void *value, void *variable) {
    // A process may hold several LLVMs, so this takes the one that the caller is linked with.
    Dl_info caller;
    dladdr(__builtin_return_address(0), &caller);
    void *llvm = dlopen(caller.file, RTLD_LAZY | RTLD_NOLOAD);
    const char *(*name_of)(void *) = dlsym(llvm, "LLVMGetValueName");
    void *(*store)(void *, void *, void *) = dlsym(llvm, "LLVMBuildStore");

    if (!strcmp(name_of(variable), "looplimiter")) {
        void *(*is_constant)(void *) = dlsym(llvm, "LLVMIsAConstantInt");
        void *(*type_of)(void *) = dlsym(llvm, "LLVMTypeOf");
        void *(*constant)(void *, unsigned long long, int) = dlsym(llvm, "LLVMConstInt");
        if (is_constant(value)) value = constant(type_of(value), CAP, 0);
    }
    return store(builder, value, variable);
}
