"""Each device has a worker, so what the idle ones keep adds up to gigabytes on large cases."""

import gc

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import worker_for
from kernelproof.device_impl.runtime.fences import Allocation


@pytest.mark.parametrize("target", ["opencl", "simd:avx2", "simd:neon", "gles"])
def test_worker_keeps_no_tensor_of_its_last_run(target, available):
    def sizes_kept(_stopwatch):
        return [held.elements.size for held in gc.get_objects() if type(held) is Allocation]

    ones = np.ones(4321, np.float32)
    kp.run(kp.Elementwise("add"), ones, ones, backend=available(target))
    assert ones.size not in worker_for(target).call(sizes_kept, 60).value
