// The main function of a shader that has defined `uint element(int at[RANK])`, the bits of dst at
// a position. An invocation makes a word's worth of neighbours.

void main() {
    int at[RANK];
    int count = find_run(invocation_number(), PER_WORD, at);
    if (count == 0) return;

    int address = dst_address(at);
    uint first = element(at);
#if PER_WORD == 2
    if (count == 2) {
        ++at[INNERMOST];
        store_pair(address, first, element(at));
        return;
    }
#endif
    store(address, first);
}
