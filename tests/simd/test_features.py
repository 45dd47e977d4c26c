"""An instruction that the device lacks is no crash, and a trap still is."""

import os
import shutil

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.processes import host_features

LOOP = "for (int i = 0; i < n; i++) z[i] = x[i] + y[i];"
ARM = {
    "smmla v0.4s, v1.16b, v2.16b": "I8MM",
    "ummla v0.4s, v1.16b, v2.16b": "I8MM",
    "usmmla v0.4s, v1.16b, v2.16b": "I8MM",
    "usdot v0.4s, v1.16b, v2.16b": "I8MM",
    "usdot v0.4s, v1.16b, v2.4b[1]": "I8MM",
    "sudot v0.2s, v1.8b, v2.4b[3]": "I8MM",
    "bfdot v0.4s, v1.8h, v2.8h": "BF16",
    "bfdot v0.4s, v1.8h, v2.2h[3]": "BF16",
    "bfmlalb v0.4s, v1.8h, v2.8h": "BF16",
    "bfmlalt v0.4s, v1.8h, v2.h[7]": "BF16",
    "bfmmla v0.4s, v1.8h, v2.8h": "BF16",
    "bfcvt h0, s1": "BF16",
    "bfcvtn v0.4h, v1.4s": "BF16",
    "bfcvtn2 v0.8h, v1.4s": "BF16",
    "ptrue p0.s": "SVE",
    "cntw x9": "SVE",
    "fadd z0.s, z1.s, z2.s": "SVE",
    "smstart": "SME",
    "zero {za}": "SME",
    "cpyfp [x9]!, [x10]!, x11!": "MOPS",
    "smax x9, x10, x11": "CSSC",
    "umin w9, w10, #3": "CSSC",
    "abs x9, x10": "CSSC",
    "cnt x9, x10": "CSSC",
}
REMEDIES = {"I8MM": "qemu-user", "BF16": "qemu-user", "SVE": "simd:sve", "SME": "simd:sme"}
RISCV = {
    "vandn.vx v1, v2, t1": "Zvbb",
    "vrol.vv v1, v2, v3": "Zvbb",
    "vror.vi v1, v2, 63": "Zvbb",
    "vwsll.vi v2, v4, 1": "Zvbb",
    "vclz.v v1, v2": "Zvbb",
    "vsetivli t0, 2, e64, m1, ta, ma; vclmulh.vv v1, v2, v3": "Zvbc",
    "vsetivli t0, 2, e16, m1, ta, ma; vfncvtbf16.f.f.w v1, v2": "Zvfbfmin",
    "vsetivli t0, 2, e16, m1, ta, ma; vfwmaccbf16.vf v2, ft0, v4": "Zvfbfwma",
    "vaesz.vs v1, v2": "Zvkn",
    "czero.nez t0, t1, t2": "Zicond",
    "fli.s ft0, 0.5": "Zfa",
    "fmaxm.d ft0, ft1, ft2": "Zfa",
    "fround.s ft0, ft1": "Zfa",
    "fltq.s t0, ft1, ft2": "Zfa",
    "c.lhu a3, 0(a0)": "Zcb",
    "c.zext.b a3": "Zcb",
    "th.addsl t0, t1, t2, 1": "a vendor's extension",
}
X86 = {  # with the flag that tells whether the host has it
    "vaddps %zmm1, %zmm2, %zmm0": ("AVX-512,", "avx512f"),
    "kmovw %eax, %k1": ("AVX-512,", "avx512f"),
    "vpdpbusd %zmm1, %zmm2, %zmm0": ("AVX-512 VNNI", "avx512_vnni"),
    "{vex} vpdpbusd %ymm1, %ymm2, %ymm0": ("AVX-VNNI", "avx_vnni"),
    "vdpbf16ps %zmm1, %zmm2, %zmm0": ("AVX-512 BF16", "avx512_bf16"),
    "vaddph %zmm1, %zmm2, %zmm0": ("AVX-512 FP16", "avx512_fp16"),
    "vpermb %zmm1, %zmm2, %zmm0": ("AVX-512 VBMI", "avx512vbmi"),
    "vpdpbssd %ymm1, %ymm2, %ymm0": ("AVX-VNNI-INT8", "avx_vnni_int8"),
    "tilezero %tmm0": ("AMX", "amx_tile"),
}


def outcomes_of(instructions, target, options, tmp_path):
    """Case n runs instruction n. Also gives the number of workers that this took."""
    functions = "".join(f".globl f{n}\nf{n}: {text}\nret\n" for n, text in enumerate(instructions))

    @kp.kernel(kp.Elementwise, backend=target)
    def add(device, op, x, y, z):
        (tmp_path / str(os.getpid())).touch()
        device.launch(kp.Source(functions, "f.S"), f"f{z.size - 1}", options=options)

    sizes = range(1, len(instructions) + 1)
    results = kp.check(add, cases=[f"elementwise shape={n}+{n} dtype=F32 kind=add" for n in sizes])
    return list(results), len(list(tmp_path.iterdir()))


def test_what_the_emulator_lacks_is_named(emulator, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # without qemu
    results, workers = outcomes_of(ARM, emulator, "-march=armv8.9-a+sve2+sme", tmp_path)
    for result, feature in zip(results, ARM.values(), strict=True):
        assert result.outcome == "unsupported", result.message
        assert f"needs {feature}" in result.message
        assert REMEDIES.get(feature, "simd:neon on") in result.message
    assert workers == 1


def test_what_qemu_lacks_is_named(available, tmp_path):
    """Each is lacking only in older releases, but none may be a crash."""
    options = "-march=rv64gcv_zvbb_zvbc_zvfbfwma_zvkned_zicond_zfa_zcb_xtheadba"
    code = [f"vsetivli t0, 4, e32, m1, ta, ma; {text}" for text in RISCV]
    results, _ = outcomes_of(code, available("simd:rvv128"), options, tmp_path)
    for result, feature in zip(results, RISCV.values(), strict=True):
        assert result.outcome == "unwritten" or f"needs {feature}" in result.message, result.message
    assert results[-1].outcome == "unsupported"


def test_what_the_host_lacks_is_named(available, tmp_path):
    lacking = {text: name for text, (name, flag) in X86.items() if flag not in host_features()}
    results, workers = outcomes_of(lacking, available("simd:avx2"), "", tmp_path)
    for result, feature in zip(results, lacking.values(), strict=True):
        assert result.outcome == "unsupported", result.message
        assert f"needs {feature}" in result.message
    assert workers == 1


@pytest.mark.skipif(
    "amx_tile" in host_features() or not shutil.which("gcc"), reason="needs gcc and no AMX"
)
def test_a_missing_feature_in_the_kernels_own_threads(available, adder, monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    source = adder(
        '#pragma omp parallel num_threads(3)\nif (omp_get_thread_num()) __asm__("tilezero %tmm0");',
        "#include <omp.h>",
    )

    @kp.kernel(kp.Elementwise, backend=available("simd:avx2"))
    def add(device, op, x, y, z):
        device.launch(source, "add", args=[x, y, z, z.size], options="-fopenmp")

    cases = [f"elementwise shape={n}+{n} dtype=F32 kind=add" for n in (1, 2, 3)]
    assert {result.outcome for result in kp.check(add, cases=cases)} == {"unsupported"}


@pytest.mark.parametrize(
    "body",
    [
        "__builtin_trap();",
        "static const unsigned words[] = {0x487df162, 0x2598e3e0}; ((void (*)(void))words)();",
    ],
)
def test_a_trap_or_a_jump_into_data_is_a_crash(target, check_add, adder, body):
    assert check_add(adder(body), target).outcome == "crashed"


@pytest.mark.parametrize(
    "option",
    ["-march=armv8.2-a+nofp16", "-march=armv8-a+rdma+crypto", "-mcpu=neoverse-n1+nodotprod"],
)
def test_the_usual_names_of_arm_processors(emulator, check_add, adder, option):
    result = check_add(adder(), emulator, options=option)
    assert result.outcome == "passed", result.message


def test_arithmetic_that_needs_the_compilers_helpers(target, check_add, adder):
    body = f"""volatile __int128 wide = (__int128)n << 80, three = 3;
    volatile float tie = 1.01171875f;
    volatile double past_tie = 1.00390625 + 1e-12;
    volatile long double precise = n;
    volatile float _Complex turn = __builtin_complex(0.f, 1.f);
    if (wide / three >> 80 != 7 || (float)wide != 0x1p80f * n || precise / 3 != 7) return;
    if ((float)(__bf16)tie != 1.015625f || (float)(__bf16)past_tie != 1.0078125f) return;
    if (__real__(turn * turn / turn) != 0) return;
    {LOOP}"""
    result = check_add(adder(body), target)
    assert result.outcome == "passed", result.message


def test_a_kernel_that_asks_the_processor_gets_a_true_answer(available, check_add, adder):
    wide = int("avx512f" in host_features())
    asking = f'__builtin_cpu_supports("avx2") && !!__builtin_cpu_supports("avx512f") == {wide}'
    result = check_add(adder(f"if ({asking}) {LOOP}"), available("simd:avx2"))
    assert result.outcome == "passed", result.message
