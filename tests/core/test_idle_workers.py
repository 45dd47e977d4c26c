"""Each device has a worker, so what the idle ones keep adds up to gigabytes on large cases."""

import gc

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.loading import built_in_kernels
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import prepare


@pytest.mark.parametrize("target", ["opencl", "simd:avx2", "simd:neon", "gles"])
def test_worker_keeps_no_tensor_of_its_last_run(target, available):
    def sizes_kept(_stopwatch):
        return [held.elements.size for held in gc.get_objects() if type(held) is Allocation]

    case = kp.Case.parse("elementwise shape=4321+4321 kind=add")
    declared = (k for k in built_in_kernels() if target in k.targets)
    kernel = next(k for k in declared if not k.constraints.refusal(case))
    with Worker(available(target)) as worker:
        assert check_case(kernel, worker, prepare(case, 0), 120).outcome == "passed"
        assert 4321 not in worker.call(sizes_kept, 60).value
