"""ACL's OpenCL elementwise operations, configured as ClElementwiseKernel does it."""

import host

import kernelproof as kp

QUANTIZED = ["QASYMM8", "QASYMM8_SIGNED", "QSYMM16"]
TYPES = ["F32", "F16", "U8", "S16", "S32", *QUANTIZED]
KINDS = {
    **dict.fromkeys(["add", "sub", "min", "max", "squared_diff", "prelu"], TYPES),
    "div": ["F32", "F16", "S32"],
    "power": ["F32", "F16"],
    "and": ["U8"],
    "or": ["U8"],
}
ACTIVATION_NAMES = {
    "bounded_relu": "brelu",
    "lu_bounded_relu": "lu_brelu",
    "leaky_relu": "lrelu",
    "soft_relu": "srelu",
}


def is_valid(op, a, b, dst):
    has_policy = op.kind in ("add", "sub") or op.overflow == "wrap" or not dst.dtype.is_integer
    return dst.dtype in KINDS[op.kind] and has_policy and (dst.dtype.is_float or not op.activation)


def defines_of(op, a, b, dst, vector):
    defines = {
        "DATA_TYPE": host.CL_TYPES[str(dst.dtype)],
        "OP": op.kind.upper(),
        "VEC_SIZE_IN1": 1 if a.shape[-1] == 1 else vector,
        "VEC_SIZE_IN2": 1 if b.shape[-1] == 1 else vector,
        "VEC_SIZE_OUT": vector,
        "VEC_SIZE_LEFTOVER": dst.shape[-1] % vector,
        "SATURATE": op.overflow == "saturate" and dst.dtype.is_integer,
    }
    if dst.dtype.is_quantized:
        defines |= host.quantization(IN1=a, IN2=b, OUT=dst)
    if activation := op.activation:
        defines["ACTIVATION_TYPE"] = ACTIVATION_NAMES.get(activation.name, activation.name)
        defines["A_VAL"], defines["B_VAL"] = map(host.float_literal, (activation.a, activation.b))
    return defines


@kp.kernel(
    kp.Elementwise,
    backend="opencl",
    dtypes=TYPES,
    when={"kind": list(KINDS), "activation": kp.ANY, "int_division": "trunc"},
    where=is_valid,
    strided=True,
    in_place=True,
)
def elementwise(device, op, a, b, dst):
    file, entry = "common/elementwise_operation.cl", f"elementwise_operation_{op.kind.upper()}"
    if dst.dtype.is_quantized:
        file, entry = "common/elementwise_operation_quantized.cl", f"{entry}_quantized"
    # In place, the kernel has no parameters for the output.
    in_place = {"IN_PLACE": dst.address in (a.address, b.address)}
    in_place["SRC1_IN_PLACE"] = dst.address == a.address
    for x, y, z in host.slices_3d(a, b, dst):
        depth, height, width = z.shape
        vector = host.vector_size(16 // z.dtype.itemsize, width)
        defines = defines_of(op, x, y, z, vector) | in_place
        tensors = (x, y) if in_place["IN_PLACE"] else (x, y, z)
        args = [arg for tensor in tensors for arg in host.tensor_arguments(tensor, 3, vector)]
        grid = (host.vectors_in(width, vector), height, depth)
        host.launch(device, file, entry, defines, args, grid)
