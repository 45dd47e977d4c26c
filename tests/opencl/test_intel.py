"""Intel's runtime for CPUs, and the cases that plain `opencl` takes there."""

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import device_info

CASES = [f"elementwise shape=3x7+3x7 dtype={dtype} kind=add" for dtype in ("F32", "F16")]
ADD = """
kernel void add(global const T *x, global const T *y, global T *z) {
    size_t i = get_global_id(0);
    z[i] = %s;
}
"""
HALF = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"


@pytest.fixture(scope="session")
def intel(available):
    return available("opencl:intel")


@pytest.fixture
def only_pocl_by_default(monkeypatch, tmp_path, available):
    available("opencl:embedded")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))


def checked(expression, backend, cases=CASES):
    @kp.kernel(kp.Elementwise, backend=backend, dtypes=["F32", "F16"])
    def add(device, op, x, y, z):
        source = kp.Source(HALF * (z.dtype == "F16") + ADD % expression)
        defines = {"T": "half" if z.dtype == "F16" else "float"}
        device.launch(source, "add", args=[x, y, z], grid=z.size, local=7, defines=defines)

    return list(kp.check(add, cases=cases))


def test_it_has_halves_and_subgroups(intel):
    assert {"fp16", "subgroups"} <= set(device_info(intel).features)


def test_only_the_cases_that_need_an_extension_move(intel, only_pocl_by_default):
    results = checked("x[i] + y[i]", "opencl")
    assert [(r.backend, r.outcome) for r in results] == [("opencl", "passed")] * 2
    assert [r.device for r in results] == [device_info(t).name for t in ("opencl:embedded", intel)]


def test_a_wrong_kernel_fails_where_it_was_taken(intel, only_pocl_by_default):
    (result,) = checked("x[i] + sub_group_broadcast(y[i], 0)", "opencl", CASES[:1])
    assert (result.outcome, result.device) == ("mismatch", device_info(intel).name)


def test_a_named_device_is_kept_to_and_says_how_to_get_another(available):
    (result,) = checked("x[i] + y[i]", available("opencl:embedded"), CASES[1:])
    assert result.outcome == "unsupported"
    assert "opencl:intel, after `pip install 'kernelproof[intel]'`" in result.message


def test_a_cached_binary_keeps_its_signature_and_follows_edits(intel, check_add, adder, tmp_path):
    file = tmp_path / "add.cl"
    file.write_text(adder().text)
    assert check_add(file, backend=intel).outcome == "passed"
    too_few = check_add(file, rest=lambda device, z: [], backend=intel)
    assert "__global float* z, int n) takes 4 arguments" in too_few.message
    file.write_text(adder().text.replace("x[i] + y[i]", "x[i] - y[i]"))
    assert check_add(file, backend=intel).outcome == "mismatch"


def one_subgroup_a_row(backend, **facts):
    source = kp.Source("""
    kernel void softmax(global const float *x, global float *y) {
        float power = exp(x[get_global_id(0)] - sub_group_reduce_max(x[get_global_id(0)]));
        y[get_global_id(0)] = power / sub_group_reduce_add(power);
    }
    """)

    @kp.kernel(kp.Softmax, backend=backend, **facts)
    def softmax(device, op, x, y):
        device.launch(source, "softmax", args=[x, y], grid=x.size, local=64)

    return kp.check(softmax, cases=["softmax shape=3x64"])


def test_a_kernel_for_wide_subgroups_is_told_to_declare_them(intel):
    (finding,) = one_subgroup_a_row(intel).findings
    assert "declare `subgroup_size=64`" in "".join(finding.diagnosis)
    assert one_subgroup_a_row(intel, subgroup_size=64).passed
    assert [r.outcome for r in one_subgroup_a_row(intel, subgroup_size=32)] == ["mismatch"]
    (result,) = one_subgroup_a_row(intel, subgroup_size=128)
    assert result.outcome == "unsupported"
    assert "needs subgroups of 128" in result.message
