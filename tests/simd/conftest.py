import pytest

import kernelproof as kp

ADD_CASE = "elementwise shape=3x7+3x7 dtype=F32 kind=add"


@pytest.fixture(params=["simd:avx2", "simd:avx512", "simd:neon"])
def level(request, available):
    return available(request.param)


@pytest.fixture(params=["simd", "simd:neon"])
def target(request, available):
    """One target for each calling convention."""
    return available(request.param)


@pytest.fixture
def check():
    """Checks an adapter on one case, by default a sum of two 3x7 tensors."""

    def check(adapter, target, case=ADD_CASE, **facts):
        case = kp.Case.parse(case)
        declare = kp.kernel(type(case.op), backend=target, dtypes=[case.dtype], **facts)
        (result,) = kp.check(declare(adapter), cases=[case.id])
        return result

    return check


@pytest.fixture
def check_add(check):
    """Checks a function that takes x, y, z and then `values`, which default to the size."""

    def check_add(source, target, entry="add", values=None, facts=None, **launch):
        def add(device, op, x, y, z):
            rest = [z.size] if values is None else values
            device.launch(source, entry, args=[x, y, z, *rest], **launch)

        return check(add, target, **(facts or {}))

    return check_add


@pytest.fixture
def adder():
    """C source with a function `add` of x, y, z and n."""

    def adder(body="for (int i = 0; i < n; i++) z[i] = x[i] + y[i];", before="", name="add.c"):
        signature = "void add(const float *x, const float *y, float *z, int n)"
        return kp.Source(f"{before}\n{signature} {{\n{body}\n}}", name)

    return adder
