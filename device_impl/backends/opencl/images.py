"""Passes tensors to image parameters, and text to samplers."""

from typing import Any

import numpy as np

from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.backends.opencl.signatures import Declared
from kernelproof.device_impl.backends.opencl.sources import mentions
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.errors import MissingFeature, Unsupported, unknown

# For each type: its axes in numpy order, each with the property that holds a device's limit.
_AXES = {
    "image1d_buffer_t": {"width": "image_max_buffer_size"},
    "image1d_t": {"width": "image2d_max_width"},
    "image2d_t": {"height": "image2d_max_height", "width": "image2d_max_width"},
    "image2d_array_t": {
        "layers": "image_max_array_size",
        "height": "image2d_max_height",
        "width": "image2d_max_width",
    },
    "image3d_t": {
        "depth": "image3d_max_depth",
        "height": "image3d_max_height",
        "width": "image3d_max_width",
    },
}
_CHANNEL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_CHANNEL_TYPES = {
    "float32": "FLOAT",
    "float16": "HALF_FLOAT",
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
}
_NEEDS_HALVES = r"_imageh|get_image_channel_data_type"
_ADDRESSING = ("NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT")
_SAMPLER_WORDS = {
    "CLK_NORMALIZED_COORDS_FALSE": (0, False),
    "CLK_NORMALIZED_COORDS_TRUE": (0, True),
    **{f"CLK_ADDRESS_{mode}": (1, getattr(cl.addressing_mode, mode)) for mode in _ADDRESSING},
    "CLK_FILTER_NEAREST": (2, cl.filter_mode.NEAREST),
    "CLK_FILTER_LINEAR": (2, cl.filter_mode.LINEAR),
}


class Image:
    """A tensor as the image of one launch."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        program: Program,
        declared: Declared,
        tensor: Any,
        host_memory: bool,
    ) -> None:
        self._queue, self._tensor = queue, tensor
        self.is_written = declared.access != cl.kernel_arg_access_qualifier.READ_ONLY
        self._extents, channels = _geometry(declared, tensor, queue.device)
        kind = _object_type(declared)
        access = cl.mem_flags.READ_WRITE if self.is_written else cl.mem_flags.READ_ONLY
        pixels = tensor.read()  # waits for earlier launches, too
        holding: Any = cl.mem_flags.COPY_HOST_PTR
        # In the fenced memory itself, an access outside the image meets a canary or a guard page.
        # Intel's runtime crashes on pixels that are not aligned.
        aligned = tensor.address % (channels * pixels.itemsize) == 0
        if host_memory and aligned and tensor.host.flags.c_contiguous:
            pixels, holding = tensor.host, cl.mem_flags.USE_HOST_PTR
        elif self.is_written and tensor.dtype == "F16" and not mentions(program, _NEEDS_HALVES):
            # A GPU may truncate the floats that it stores as halves, which is no kernel's fault.
            pixels = pixels.astype(np.float32)
        self._storage = pixels.dtype
        pixel_format = _format(queue.context, pixels.dtype, channels, access, kind)
        context, stored = queue.context, {"hostbuf": pixels}
        if kind == cl.mem_object_type.IMAGE1D_BUFFER:
            self._buffer = cl.Buffer(context, holding, hostbuf=pixels)
            stored, holding = {"buffer": self._buffer}, 0
        is_array = kind == cl.mem_object_type.IMAGE2D_ARRAY
        self.handle = cl.create_image(
            context, access | holding, pixel_format, self._extents, is_array=is_array, **stored
        )

    def write_back(self) -> None:
        pixels = np.empty(self._tensor.shape, self._storage)
        # Reading an image waits with Python's lock held, which a fault on a guard page needs too.
        self._queue.finish()
        origin = (0,) * len(self._extents)
        cl.enqueue_copy(self._queue, pixels, self.handle, origin=origin, region=self._extents)
        self._tensor.write(pixels)


def _object_type(declared: Declared) -> int:
    return int(getattr(cl.mem_object_type, declared.type_name.removesuffix("_t").upper()))


def _geometry(declared: Declared, tensor: Any, device: cl.Device) -> tuple[tuple[int, ...], int]:
    """The image's extents from the width on, and its channels."""
    parameter = f"'{declared.parameter()}'"
    if declared.type_name not in _AXES:
        raise Unsupported(f"{parameter} cannot be passed; {', '.join(_AXES)} can")
    axes = _AXES[declared.type_name]
    shape = tensor.shape if isinstance(tensor, DeviceTensor) else ()
    *extents, channels = (*shape, 1) if len(shape) <= len(axes) else shape
    if len(extents) != len(axes) or channels not in _CHANNEL_ORDERS or 0 in extents:
        given = f"shape {shape}" if isinstance(tensor, DeviceTensor) else repr(tensor)
        raise AdapterError(
            f"{parameter} takes a tensor of shape ({', '.join(axes)}, channels), with 1, 2 or 4 "
            f"channels and at least one pixel; the adapter passes {given}"
        )
    for (axis, limit), extent in zip(axes.items(), extents, strict=True):
        if extent > (most := getattr(device, limit)):
            raise MissingFeature(f"{parameter} needs a {axis} over this device's {most}")
    return tuple(extents[::-1]), channels


def _format(
    context: cl.Context, storage: np.dtype[Any], channels: int, access: Any, kind: Any
) -> cl.ImageFormat:
    if storage.name not in _CHANNEL_TYPES:
        raise AdapterError(f"an image holds F32, F16 or integers up to 32 bits, not {storage}")
    order, element = _CHANNEL_ORDERS[channels], _CHANNEL_TYPES[storage.name]
    wanted = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, element))
    if wanted not in cl.get_supported_image_formats(context, access, kind):
        raise MissingFeature(
            f"this device has no images of CL_{order} and CL_{element}; all take four channels"
        )
    return wanted


def sampler(context: cl.Context, declared: Declared, text: Any) -> cl.Sampler:
    """From what would initialize it in OpenCL C."""
    if not isinstance(text, str):
        raise AdapterError(
            f"'{declared.parameter()}' takes text such as 'CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST'"
        )
    settings: list[Any] = [False, cl.addressing_mode.NONE, cl.filter_mode.NEAREST]
    for word in map(str.strip, text.split("|")):
        if word not in _SAMPLER_WORDS:
            raise AdapterError(unknown("sampler setting", word, _SAMPLER_WORDS))
        index, settings[index] = _SAMPLER_WORDS[word]
    return cl.Sampler(context, *settings)
