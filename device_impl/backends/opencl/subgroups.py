"""Gives a kernel subgroups of the size that it was declared to need."""

from contextlib import suppress

import attrs

from kernelproof.device_impl.backends.opencl.features import INTEL_CPU
from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.backends.opencl.programs import BuiltKernel, Programs
from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.launch import Launch, Source
from kernelproof.errors import MissingFeature

# Only Intel's drivers can be asked for a size in numbers.
_REQUIRING = """
#define __kernel __attribute__((intel_reqd_sub_group_size({}))) __kernel
#define kernel __kernel
"""


def kernel_with(size: int, launch: Launch, programs: Programs, device: cl.Device) -> BuiltKernel:
    program = launch.program
    kernel = programs.kernel(program, launch.entry)
    if "cl_intel_required_subgroup_size" in device.extensions.split():
        sources = (Source(_REQUIRING.format(size), "subgroup_size"), *program.sources)
        with suppress(BuildError):  # the device has no such size, or the source asks for another
            kernel = programs.kernel(attrs.evolve(program, sources=sources), launch.entry)
    query = cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
    if (given := kernel.handle.get_sub_group_info(device, query, (size, 1, 1))) != size:
        raise MissingFeature(
            f"{kernel.name} needs subgroups of {size} work items, and this device gives it "
            f"{given}; {INTEL_CPU} gives 4 to 64"
        )
    return kernel
