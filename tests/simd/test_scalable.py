"""SVE, SME and RVV kernels, right and wrong, at each length of their vectors."""

import re
from collections import Counter, defaultdict
from itertools import chain

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.validation.session.exploring import Exploration
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import Check, plan

CASES = [f"elementwise shape={n}+{n} dtype=F32 kind=add" for n in (1, 7, 64, 131)]
# The faults are chosen at run time, so that one build holds them all.
FAULTS = {"right": 0, "steps by 8": 1, "keeps 16 lanes": 2, "whole load": 3}
SVE = """#include <arm_sve.h>
void add(const float *x, const float *y, float *z, long n, int fault) {
    static long lanes; // right, since a process has one length
    lanes = lanes ? lanes : svcntw();
    for (long i = 0; i < n; i += fault == 1 ? 8 : lanes) {
        svbool_t live = svwhilelt_b32(i, n);
        svfloat32_t b = svld1(fault == 3 ? svptrue_b32() : live, y + i);
        svbool_t kept = fault == 2 ? svand_z(live, live, svwhilelt_b32(0, 16)) : live;
        svst1(kept, z + i, svadd_x(live, svld1(live, x + i), b));
    }
}"""
RVV = """#include <riscv_vector.h>
void add(const float *x, const float *y, float *z, long n, int fault) {
    long lanes = __riscv_vsetvlmax_e32m1();
    for (long i = 0; i < n; i += fault == 1 ? 8 : lanes) {
        long live = n - i < lanes ? n - i : lanes, kept = fault == 2 && live > 16 ? 16 : live;
        vfloat32m1_t a = __riscv_vle32_v_f32m1(x + i, live);
        vfloat32m1_t b = __riscv_vle32_v_f32m1(y + i, fault == 3 ? lanes : live);
        __asm__ volatile("" : "+vr"(b)); // or the compiler would shorten the load
        __riscv_vse32(z + i, __riscv_vfadd(a, b, live), kept);
    }
}"""
SOURCES = {"simd:sve": SVE, "simd:rvv": RVV}


@pytest.fixture(params=SOURCES)
def scalable(request, available):
    return available(request.param)


def results_of(target, fault, cases=CASES):
    source = kp.Source(SOURCES[target.rstrip("0123456789")], "add.c")

    @kp.kernel(kp.Elementwise, backend=target)
    def add(device, op, x, y, z):
        device.launch(source, "add", args=[x, y, z, z.size, FAULTS[fault]])

    return list(kp.check(add, cases=cases))


def lengths(results):
    return {int(re.search(r"\d+", result.backend)[0]) for result in results}


def test_a_right_kernel_passes_at_four_lengths(scalable):
    results = results_of(scalable, "right")
    assert {(result.outcome, result.emulated) for result in results} == {("passed", True)}
    assert lengths(results) == {128, 256, 512, 2048 if scalable == "simd:sve" else 1024}


def test_a_limit_on_the_lanes_fails_at_the_longest_length(scalable):
    results = results_of(scalable, "keeps 16 lanes", CASES[2:3])
    assert lengths(result for result in results if result.outcome.failed) == {max(lengths(results))}


def test_a_load_without_its_predicate_is_caught_with_its_line(scalable):
    (result,) = results_of(f"{scalable}256", "whole load", CASES[1:2])
    assert result.outcome == "out_of_bounds"
    assert "byte offset 28 of y (input 1), past its end (28 bytes), at add.c:7" in result.message


def test_a_step_of_a_fixed_length_fails_at_shorter_ones(scalable):
    results = results_of(scalable, "steps by 8", CASES[2:3])
    assert lengths(result for result in results if result.outcome.failed) == {128}


def test_a_finding_names_the_lengths_and_its_line_replays(available, shell, tmp_path):
    (tmp_path / "add.c").write_text(SVE)
    (tmp_path / "cases.csv").write_text("op,shape,dtype,kind\nelementwise,9+9,F32,add\n")
    (tmp_path / "adds.py").write_text(f"""import kernelproof as kp
@kp.kernel(kp.Elementwise, backend={available("simd:sve")!r})
def add(device, op, x, y, z):
    device.launch("add.c", "add", args=[x, y, z, z.size, {FAULTS["steps by 8"]}])
""")
    done = shell("kernelproof check adds.py --dataset cases.csv -n 0", tmp_path)
    assert done.returncode == 1, done.stdout
    assert "fails with vectors of 128 bits, and passes with 256, 512 and 2048 bits" in done.stdout
    replayed = shell(re.search("replay: (.*)", done.stdout)[1], tmp_path)
    assert replayed.returncode == 1
    assert "add on simd:sve128: unwritten" in replayed.stdout


def test_built_in_kernels_meet_a_sample_by_default_and_all_when_asked():
    (softmax,) = (kernel for kernel in built_in_kernels() if kernel.name == "simd_softmax")

    def planned(**options):
        items = plan([softmax], Options(**options))
        return Counter(item.target for item in items if isinstance(item, Check))

    default = planned()
    whole = default.pop("simd:neon")
    sampled = {target: count for target, count in default.items() if "avx" not in target}
    assert sorted(target.rstrip("0123456789") for target in sampled) == ["simd:rvv", "simd:sve"]
    assert all(0 < count <= 16 for count in sampled.values())
    named = planned(backend=("simd:sve",))
    assert len(named) == 4
    assert max(named.values()) <= 16
    assert planned(backend=("simd:rvv256",)) == {"simd:rvv256": whole}


def test_at_night_the_lengths_share_every_case_unless_their_device_is_named():
    (softmax,) = (kernel for kernel in built_in_kernels() if kernel.name == "simd_softmax")

    def planned(**options):
        cases = defaultdict(list)
        for item in plan([softmax], Options(tier="nightly", **options)):
            if isinstance(item, Check):
                cases[item.target].append(item.case.id)
        return cases

    cases = planned()
    whole = sorted(cases["simd:neon"])
    for device in ("simd:sve", "simd:rvv"):
        shares = [own for target, own in cases.items() if target.startswith(device)]
        assert len(shares) == 4
        assert min(map(len, shares)) > len(whole) / 8
        assert sorted(chain(*shares)) == whole
    assert [sorted(own) for own in planned(backend=("simd:sve",)).values()] == [whole] * 4
    assert sorted(planned(backend=("simd:rvv512",))["simd:rvv512"]) == whole


def test_at_night_one_length_is_explored_unless_its_device_is_named():
    (softmax,) = (kernel for kernel in built_in_kernels() if kernel.name == "simd_softmax")

    def explored(**options):
        items = plan([softmax], Options(tier="nightly", **options))
        return {item.target for item in items if isinstance(item, Exploration)}

    assert {t for t in explored() if "avx" not in t} == {"simd:neon", "simd:sve128", "simd:rvv128"}
    assert len(explored(backend=("simd:sve",))) == 4


def test_elements_that_rvv_need_not_keep_are_overwritten(available):
    """The last, shorter step of this sum must leave the other lanes undisturbed."""
    source = kp.Source("""#include <riscv_vector.h>
float sum(const float *x, long n, _Bool undisturbed) {
    long lanes = __riscv_vsetvlmax_e32m1();
    vfloat32m1_t sums = __riscv_vfmv_v_f_f32m1(0, lanes), zero = sums;
    for (long i = 0, live; i < n; i += live) {
        vfloat32m1_t v = __riscv_vle32_v_f32m1(x + i, live = __riscv_vsetvl_e32m1(n - i));
        sums = undisturbed ? __riscv_vfadd_tu(sums, sums, v, live) : __riscv_vfadd(sums, v, live);
    }
    return __riscv_vfmv_f(__riscv_vfredusum(sums, zero, lanes));
}""")

    @kp.kernel(kp.Elementwise, backend=available("simd:rvv128"))
    def add(device, op, x, y, z):
        ones = device.tensor([1] * 9, "F32")
        assert device.launch(source, "sum", args=[ones, 9, True]) == 9
        assert device.launch(source, "sum", args=[ones, 9, False]) != 9
        z.write(x.read() + y.read())

    (result,) = kp.check(add, cases=CASES[:1])
    assert result.outcome == "passed", result.message


SME = kp.Source(
    """#include <arm_sme.h>
#include <math.h>
#define PRODUCT const float *a, const float *b, float *c, long m, long k, long n

// `a` is transposed. A tile of the result is a sum of outer products.
void streaming(PRODUCT, long lanes) __arm_streaming __arm_inout("za") {
    lanes = lanes ? lanes : svcntw();
    for (long i = 0; i < m; i += lanes)
        for (long j = 0; j < n; j += lanes) {
            svbool_t rows = svwhilelt_b32(i, m), columns = svwhilelt_b32(j, n);
            svzero_za();
            for (long p = 0; p < k; p++)
                svmopa_za32_m(0, rows, columns, svld1(rows, a + p * m + i),
                              svld1(columns, b + p * n + j));
            if (lgammaf(k) < 0) return; // a call that ZA must outlast
            for (long r = 0; r < svcntw() && i + r < m; r++)
                svst1_hor_za32(0, r, columns, c + (i + r) * n + j);
        }
}
__arm_new("za") void ordinary(PRODUCT, long lanes) { streaming(a, b, c, m, k, n, lanes); }
long bits(_Bool streaming) { return 8 * (streaming ? svcntsb() : svcntb()); }
""",
    "matmul.c",
)


@pytest.mark.parametrize(
    ("entry", "lanes", "failing"), [("streaming", 0, set()), ("ordinary", 16, {128, 256})]
)
def test_an_sme_matmul(available, entry, lanes, failing):
    @kp.kernel(kp.MatMul, backend=available("simd:sme"))
    def matmul(device, op, a, b, c):
        outside, within = (device.launch(SME, "bits", args=[mode]) for mode in (False, True))
        assert within == device.info.vector_bits
        assert outside != within or not device.info.emulated
        (m, k), n = a.shape, b.shape[1]
        device.launch(SME, entry, args=[device.tensor(a.read().T), b, c, m, k, n, lanes])

    results = list(kp.check(matmul, cases=["matmul shape=19x5+5x67 dtype=F32"]))
    assert lengths(results) == {128, 256, 512, 2048}
    assert lengths(result for result in results if result.outcome != "passed") == failing


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("zero {za}", "an SME instruction outside streaming mode, or with ZA off"),
        ("smstart; fadd v0.4s, v0.4s, v0.4s", "an instruction that is illegal in streaming mode"),
        ("smstart", "returned in streaming mode"),
    ],
)
def test_a_wrong_mode_is_a_crash(available, check_add, code, words):
    source = kp.Source(f".globl add\nadd: {code}\nret", "add.S")
    result = check_add(source, available("simd:sme512"))
    assert result.outcome == "crashed"
    assert words in result.message
