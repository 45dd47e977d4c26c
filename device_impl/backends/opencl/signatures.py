"""A kernel's parameters, as its driver describes them."""

import re
from typing import Any, NamedTuple

import numpy as np

from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.runtime.arguments import Parameter

# fmt: off
_SCALARS = {
    "char": "i1",  "short": "i2",  "int": "i4",   "long": "i8",
    "uchar": "u1", "ushort": "u2", "uint": "u4",  "ulong": "u8",
                   "half": "f2",   "float": "f4", "double": "f8",
}
# fmt: on
NUMERIC_TYPE = re.compile(rf"({'|'.join(_SCALARS)})(2|3|4|8|16)?")


class Declared(NamedTuple):
    """One parameter in the driver's own terms."""

    name: str
    type_name: str
    address_space: int
    access: int

    @property
    def is_image(self) -> bool:
        return bool(re.fullmatch(r"image[123]d\w*_t", self.type_name))

    @property
    def is_sampler(self) -> bool:
        return self.type_name == "sampler_t"

    def parameter(self) -> Parameter:
        name, type_name = self.name, self.type_name.replace("unsigned ", "u")
        spaces = cl.kernel_arg_address_qualifier
        if self.is_image or self.is_sampler:
            return Parameter(name, type_name, "pointer")
        if self.address_space == spaces.LOCAL:
            return Parameter(name, f"__local {type_name}", "local")
        if self.address_space == spaces.GLOBAL:
            return Parameter(name, f"__global {type_name}", "pointer")
        if self.address_space == spaces.CONSTANT:
            return Parameter(name, f"__constant {type_name}", "pointer")
        if not (numeric := NUMERIC_TYPE.fullmatch(type_name)):
            return Parameter(name, type_name, "value")
        scalar, lanes = np.dtype(_SCALARS[numeric[1]]), int(numeric[2] or 1)
        return Parameter(name, type_name, "value", scalar, lanes)


def signature_of(kernel: cl.Kernel) -> list[Declared]:
    info = cl.kernel_arg_info
    about: Any = kernel.get_arg_info
    return [
        Declared(
            str(about(index, info.NAME)),
            str(about(index, info.TYPE_NAME)),
            int(about(index, info.ADDRESS_QUALIFIER)),
            int(about(index, info.ACCESS_QUALIFIER)),
        )
        for index in range(kernel.num_args)
    ]
