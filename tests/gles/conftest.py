import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import device_info

ADD_CASE = "elementwise shape=3x7+3x7 dtype=F32 kind=add"


@pytest.fixture(scope="session")
def gles(available):
    """The device's description."""
    return device_info(available("gles"))


@pytest.fixture(scope="session")
def llvmpipe(gles):
    if "llvmpipe" not in gles.name:
        pytest.skip("this is about llvmpipe")


@pytest.fixture
def check(gles):
    """Checks an adapter on one case, by default a sum of two 3x7 tensors."""

    def check(adapter, case=ADD_CASE, **facts):
        case = kp.Case.parse(case)
        declare = kp.kernel(type(case.op), backend="gles", dtypes=[case.dtype], **facts)
        (result,) = kp.check(declare(adapter), cases=[case.id], backend="gles")
        return result

    return check


@pytest.fixture
def adder():
    """A shader on x, y and z, whose invocation i runs `body`."""

    def adder(body="if (i < n) z[i] = x[i] + y[i];", declarations="uniform int n;"):
        text = f"""#version 310 es
        layout(local_size_x = 8) in;
        layout(std430, binding = 0) buffer X {{ float x[]; }};
        layout(std430, binding = 1) readonly buffer Y {{ float y[]; }};
        layout(std430, binding = 2) buffer Z {{ float z[]; }};
        {declarations}
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            {body}
        }}"""
        return kp.Source(text, "add.comp")

    return adder


@pytest.fixture
def check_add(check):
    """Checks a shader that takes x, y, z and then `values`, which default to the size."""

    def check_add(source, values=None, case=ADD_CASE, facts=None, **launch):
        def add(device, op, x, y, z):
            rest = [z.size] if values is None else values
            device.launch(source, **{"args": [x, y, z, *rest], "grid": z.size, **launch})

        return check(add, case, **(facts or {}))

    return check_add
