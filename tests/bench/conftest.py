import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker


@pytest.fixture(scope="module")
def numpy_worker():
    worker = Worker("numpy", 1)
    yield worker
    worker.stop()


@pytest.fixture
def declare():
    """Makes a kernel of an adapter, by default for F32 sums on the backend numpy."""

    def declare(adapter, op=kp.Elementwise, backend="numpy", **facts):
        return kp.kernel(op, backend=backend, **facts)(adapter)

    return declare
