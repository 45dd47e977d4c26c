"""What a device lacks is unsupported, and what is wrong on any device fails."""

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import device_info

FP16 = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
SUM = "if (i < n) z[i] = x[i] + y[i];"
HALVES = "half4 h = (half4)(x[0]); h.y = h.x * h.z; float f = convert_float4(h).y;\n"


@pytest.fixture(scope="session")
def pocl(available):
    """A device whose features are known: it has neither fp16 nor subgroups."""
    return available("opencl:embedded")


def test_the_features_are_listed(pocl):
    assert device_info(pocl).features == ("fp64",)


@pytest.mark.parametrize(
    ("before", "body", "options", "feature"),
    [
        (FP16, HALVES, "", "cl_khr_fp16"),
        ("#ifndef cl_khr_fp16\n#error no halves\n#endif\n", HALVES, "", "cl_khr_fp16"),
        ("", "float2 v = sub_group_broadcast(x[0], 0);", "", "cl_khr_subgroups"),
        ("", "z[0] = arm_dot((uchar4)(1), (uchar4)(1));", "", "cl_arm_integer_dot_product"),
        ("", "z[0] = work_group_reduce_add(x[0]);", "-cl-std=CL2.0", "work_group_collective"),
        ("", "float *any = z;", "-cl-std=CL3.0", "generic_address_space"),
        ("", "", "-cl-std=CLC++", "CLC++"),
    ],
)
def test_a_missing_feature_is_named(pocl, check_add, adder, before, body, options, feature):
    result = check_add(adder(body + SUM, before=before), backend=pocl, options=options)
    assert result.outcome == "unsupported", result.message
    assert feature in result.message
    assert "; try " in result.message
    assert result.skip is None


def test_a_kernel_that_is_left_out_for_want_of_a_feature(pocl, check_add, adder):
    source = kp.Source(adder(HALVES + SUM, before="#ifdef cl_khr_fp16\n").text + "\n#endif")
    assert "cl_khr_fp16" in check_add(source, backend=pocl).message
    assert check_add(source, backend=pocl, entry="subtract").outcome == "adapter_error"


@pytest.mark.parametrize(
    ("before", "body", "options"),
    [
        (FP16, "int first_half = second_half;", ""),
        (FP16, HALVES + "z[0] = undeclared;", ""),
        (FP16, "half h = x[0] h = 1;", ""),
        ("#ifdef cl_khr_fp16\n#else\nint (;\n#endif\n", "", ""),
        ("", "float *any = z;", ""),
        ("", "z[0] = ;", "-cl-std=CL2.0"),
        ("", "", "-cl-std=CL9.9"),
    ],
)
def test_a_mistake_is_no_missing_feature(pocl, check_add, adder, before, body, options):
    result = check_add(adder(body + SUM, before=before), backend=pocl, options=options)
    assert result.outcome == "build_failed", result.message


@pytest.mark.parametrize(
    ("body", "feature"),
    [
        ("half h = x[0]; z[0] = h * h;", "cl_khr_fp16"),
        ("z[0] = sub_group_reduce_add(x[0]);", "cl_khr_subgroups"),
    ],
)
def test_oclgrind_builds_what_it_cannot_run(oclgrind, check_add, adder, body, feature):
    result = check_add(adder(f"if (!i) {{ {body} }} {SUM}", before=FP16), backend=oclgrind)
    assert result.outcome == "unsupported", result.message
    assert feature in result.message


def test_a_group_that_only_another_device_takes(pocl, check_add, adder):
    result = check_add(adder(), backend=pocl, local=8192)
    assert result.outcome == "unsupported"
    assert "at most 4096" in result.message
    assert "Intel" in result.message


def test_too_much_local_memory(pocl, check_add, adder):
    body = "local float t[1 << 26]; t[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); z[0] = t[n];"
    result = check_add(adder(body), backend=pocl)
    assert (result.outcome, result.skip) == ("unsupported", None)
    assert "local memory" in result.message


def test_a_macro_that_stands_for_itself_can_still_be_asked_about(check_add, adder):
    before = "#define fmax fmax\n#define ON ON\n#ifndef ON\n#error it is lost\n#endif\n"
    result = check_add(adder("if (i < n) z[i] = fmax(x[i], x[i]) + y[i];", before=before))
    assert result.outcome == "passed", result.message
