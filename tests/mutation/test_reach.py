import pytest

from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.validation.mutation.reach import reaches

TEXT = """\
#define CALL(name) name##_twice(1)
static int pasted_twice(int a) { return 2 * a; }
static int never(int a) {
    return 3 * a;
}
#ifdef WIDE
int wide = 4;
#else
int narrow = 5;
#endif
#ifdef cl_khr_fp16
int with_half = 6;
#endif
__attribute__((noinline)) int first(void) {
    return CALL(
        pasted);
}
int second(void) { return never(7); }
"""


@pytest.mark.parametrize(("target", "asks_the_driver"), [("opencl", True), ("simd", False)])
def test_an_entry_reaches_compiled_branches_and_called_functions(target, asks_the_driver):
    program = Program((Source(TEXT, "k.c"),), (("WIDE", "1"),))
    found = reaches(target, program, ["first", "second"])
    lines = {entry.name: {line for _, line in reach.lines} for entry, reach in found.items()}
    assert {1, 2, 7, 15, 16} <= lines["first"]
    assert not {4, 9, 18} & lines["first"]
    assert {4, 18} <= lines["second"]
    assert not {2, 15} & lines["second"]
    assert (12 in lines["first"]) == asks_the_driver
