import pytest

import kernelproof as kp

ADD_CASE = "elementwise shape=3x7+3x7 dtype=F32 kind=add"
SIGNATURE = "global const float *x, global const float *y, global float *z, int n"


@pytest.fixture(scope="session")
def opencl(available):
    return available("opencl")


@pytest.fixture(scope="session")
def oclgrind(available):
    return available("opencl:oclgrind")


@pytest.fixture
def check(opencl):
    """Checks an adapter on one case, by default a sum of two 3x7 tensors."""

    def check(adapter, case=ADD_CASE, backend=opencl, **facts):
        case = kp.Case.parse(case)
        declare = kp.kernel(type(case.op), backend=backend, dtypes=[case.dtype], **facts)
        (result,) = kp.check(declare(adapter), cases=[case])
        return result

    return check


@pytest.fixture
def adder():
    """The source of a kernel `add`, whose work item i runs `body` on line 3."""

    def adder(body="if (i < n) z[i] = x[i] + y[i];", signature=SIGNATURE, before=""):
        text = f"{before} kernel void add({signature}) {{\n int i = get_global_id(0);\n {body}\n}}"
        return kp.Source(text, "add.cl")

    return adder


@pytest.fixture
def check_add(check, opencl):
    """Checks a kernel that takes x, y, z and then `rest(device, z)`, by default the size."""

    def check_add(source, rest=lambda device, z: [z.size], backend=opencl, entry="add", **launch):
        def add(device, op, x, y, z):
            device.launch(source, entry, args=[x, y, z, *rest(device, z)], **{"grid": 24, **launch})

        return check(add, backend=backend)

    return check_add
