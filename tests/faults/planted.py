"""Each kind of fault seen in real kernels, planted in several ops, types and layouts."""

import ctypes
import math
import os
from types import SimpleNamespace

import numpy as np
import plain

import kernelproof as kp

PLANTED = {}
"""By kind: the words that its diagnosis must hold, and its kernels."""


def itemsize(tensor):
    return tensor.dtype.itemsize


def as_dense(tensor):
    dense = tensor.buffer.array[tensor.offset :][: tensor.size].reshape(tensor.shape)
    names = ("shape", "size", "dtype", "scale", "zero_point")
    return SimpleNamespace(array=dense, **{name: getattr(tensor, name) for name in names})


# Faults that any op can have. Each takes the right kernel as `run`.


def ignores_input_strides(run, op, *tensors):
    run(op, *map(as_dense, tensors[:-1]), tensors[-1])


def adds_a_window(run, op, src, dst):
    run(op, src, dst)
    size = plain.nchw(src.array, op).shape[2:]
    rooms = [size[i] + sum(op.pad[2 * i : 2 * i + 2]) - op.kernel[i] for i in range(2)]
    counts = [math.ceil(room / step) + 1 for room, step in zip(rooms, op.stride, strict=True)]
    if op.ceil_mode and math.prod(counts) > math.prod(op.output_extent(*size)):
        ctypes.memset(dst.address + dst.size * itemsize(dst), 0xFF, itemsize(dst))


def needs_one_vector(run, op, *tensors):
    run(op, *tensors)
    if tensors[-1].shape and tensors[-1].shape[-1] < 16:
        tensors[-1].array[...] = 0


def skips_the_tail(run, op, *tensors):
    rows = np.atleast_1d(tensors[-1].array)
    tail = rows[..., rows.shape[-1] // 16 * 16 :]
    before = tail.copy()
    run(op, *tensors)
    tail[...] = before


def border_overruns(run, op, src, dst):
    run(op, src, dst)
    if op.output_extent(*plain.nchw(src.array, op).shape[2:]).width < op.pad.left + op.pad.right:
        ctypes.memset(dst.address + dst.size * itemsize(dst), 0, itemsize(dst))


def aborts_when_empty(run, op, *tensors):
    if any(tensor.size == 0 for tensor in tensors):
        os.abort()
    run(op, *tensors)


def grid_of_16_bits(*axes):
    def fault(run, op, *tensors):
        run(op, *tensors)
        shape = tensors[0].shape
        if math.prod(shape[axis] for axis in axes if axis < len(shape)) > 65535:
            tensors[-1].array.flat[65535 % tensors[-1].size :] = 3

    return fault


def skips_when(**parameters):
    def fault(run, op, *tensors):
        if all(getattr(op, name) == value for name, value in parameters.items()):
            run(op, *tensors)

    return fault


def loads_a_last_vector(run, op, *tensors):
    ctypes.string_at(tensors[0].address, -(-tensors[0].size * itemsize(tensors[0]) // 16) * 16)
    run(op, *tensors)


def plant(kind, words, fault, *declarations):
    for op, dtype, when, *facts in declarations:
        right = getattr(plain, op.name)

        def adapter(_device, op, *tensors, right=right):
            if callable(fault):
                return fault(right, op, *tensors)
            return right(op, *tensors, fault=fault)

        kernels = PLANTED.setdefault(kind, (words, []))[1]
        name = f"kind_{kind}_{len(kernels)}_{op.name}_{dtype}"
        declare = kp.kernel(op, backend="numpy", dtypes=dtype, when=when, name=name, **dict(*facts))
        kernels.append(declare(adapter))


Q8, S8, Q16 = "QASYMM8", "QASYMM8_SIGNED", "QSYMM16"
NCHW, NHWC = {"layout": "NCHW"}, {"layout": "NHWC"}
MAX, AVG, L2, ADD, SUB, MUL = ({"kind": k} for k in ("max", "avg", "l2", "add", "sub", "mul"))
SIZED = {"kernel": [1, 2, 3, (2, 3), (5, 3)]}
RELU = {"activation": "relu"}
WINDOWED = [
    (kp.Im2Col, "F32", NCHW),
    (kp.Im2Col, Q8, NHWC),
    (kp.DepthwiseIm2Col, "F16", {}),
    (kp.Pooling, "F32", MAX | NCHW | SIZED),
    (kp.Pooling, S8, AVG | NHWC | SIZED),
]
FLAT = [(kp.Elementwise, "F32", ADD), (kp.Elementwise, Q8, MUL), (kp.Concatenate, "S16", {})]
EVERY = FLAT + WINDOWED


def given(declarations, **facts):
    return [(*declaration, facts) for declaration in declarations]


def plant_geometry():
    plant(1, "swaps height and width", "height for width", *WINDOWED)
    plant(2, "first image for the whole batch", "first image only", *WINDOWED)
    broadcasting = [(kp.Elementwise, dtype, SUB) for dtype in ("F32", "S16", Q8)]
    plant(3, "repeats a broadcast operand end to end", "tiles", *broadcasting)
    plant(4, "swaps its operands", "small operand second", *broadcasting)
    plant(5, "an input is padded", ignores_input_strides, *given(EVERY, strided=True))
    ceiling = [WINDOWED[3], WINDOWED[4], (kp.Im2Col, "F16", {"dilation": 1})]
    plant(6, "ceil mode would add a window", adds_a_window, *ceiling)


def plant_sizes():
    plant(7, "last axis is shorter than 16", needs_one_vector, *EVERY)
    plant("tail", "tail, past a multiple of 16", skips_the_tail, *EVERY)
    plant(8, "narrower than the padding", border_overruns, *WINDOWED[2:], *WINDOWED[:2])
    plant(9, "a tensor is empty", aborts_when_empty, *given(EVERY[::-1], empty=True))
    plant(10, "passes 65,535", grid_of_16_bits(0, 1), WINDOWED[0], WINDOWED[2], WINDOWED[3])
    for axis in range(4):
        plant(10, "passes 65,535", grid_of_16_bits(axis), *EVERY)


def plant_memory():
    plant(12, "dilation is not 1", skips_when(dilation=(1, 1)), WINDOWED[2], *WINDOWED[:2])
    plant(12, "", skips_when(ceil_mode=False), WINDOWED[3], WINDOWED[4])
    plant(13, "reads past the end of input 0", loads_a_last_vector, *EVERY[::-1])
    in_place = [
        (kp.Elementwise, "F32", ADD),
        (kp.Elementwise, "U8", MAX),
        (kp.Elementwise, "F16", MUL),
    ]
    plant(14, "in place on input 1", "accumulates in the output", *given(in_place, in_place=True))


def plant_start_values():
    floats = [(kp.Pooling, "F32", MAX | NCHW), (kp.Pooling, "F16", MAX | NHWC)]
    plant(15, "maximum at or near zero", "max from tiny", *floats, (kp.Pooling, S8, MAX))
    plant(16, "lowest finite value", "max from lowest", *floats)
    padded = [(kp.Im2Col, Q8, NCHW), (kp.Im2Col, S8, NHWC), (kp.DepthwiseIm2Col, Q8, {})]
    plant(17, "pads with code 0", "pads with code 0", *padded, (kp.Pooling, Q8, AVG))
    means = [(kp.Pooling, "F32", AVG | NCHW), (kp.Pooling, "F16", L2 | NHWC), (kp.Pooling, Q8, AVG)]
    plant(18, "ceil mode makes it overhang", "counts overhang", *means)
    plant("divisor", "counts the padding", "counts padding", *means)


def plant_arithmetic():
    halves = [(kp.Pooling, "F16", AVG | NCHW), (kp.Pooling, "F16", L2 | NHWC)]
    global_ = (kp.Pooling, "F16", AVG | {"kernel": None})
    plant(19, "accumulates in F16", "narrow sum", *halves, global_, (kp.Pooling, "F32", AVG))
    linear = {"activation": ["linear(1.5,-0.75)", "linear(65536,0)"]}
    scaled = [(kp.Elementwise, "F16", kind | linear) for kind in (MUL, ADD)]
    plant(
        20, "narrows a scalar factor", "narrow scalar", *scaled, (kp.Pooling, "F16", MAX | linear)
    )
    whole = [(kp.Elementwise, "U8", SUB), (kp.Elementwise, "S8", ADD), (kp.Elementwise, "S32", MUL)]
    plant(21, "saturates where it should wrap", "always saturates", *whole)
    requantizing = [
        (kp.Elementwise, Q8, ADD),
        (kp.Elementwise, S8, SUB),
        (kp.Elementwise, Q16, MUL),
    ]
    requantizing += [
        (kp.Concatenate, Q8, {}),
        (kp.Pooling, S8, MAX | NHWC),
        (kp.Pooling, Q8, MAX | NCHW),
    ]
    plant("wrapping", "wraps where it should saturate", "wraps", *requantizing, *whole)
    plant("rounding", "truncates where it should round", "truncates", *requantizing)
    plant(22, "equal operands give different codes", "tail rounds away", *requantizing)
    clamped = [
        (kp.Elementwise, S8, ADD | RELU),
        (kp.Elementwise, Q8, MUL | RELU),
        (kp.Pooling, Q8, MAX | RELU),
    ]
    plant(23, "clamps ReLU at code 0", "relu at code 0", *clamped)
    joined = [(kp.Concatenate, Q8, {}), (kp.Concatenate, Q16, {}), (kp.Elementwise, S8, ADD)]
    plant(24, "the first one's scale and zero point", "first quantization", *joined)


plant_geometry()
plant_sizes()
plant_memory()
plant_start_values()
plant_arithmetic()
