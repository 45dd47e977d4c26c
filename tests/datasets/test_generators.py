import pytest

import kernelproof as kp
from kernelproof.fixtures.inputs import inputs_of

VARIED = ("any_size", "runs", "pruned", "powers_of_two", "same_weights")


def inputs(shape, dtype, values, seed=0, more=""):
    case = f"concatenate shape={shape}+{shape} dtype={dtype} values={values} {more}"
    return [tensor.array for tensor in inputs_of(kp.Case.parse(case), seed)]


@pytest.mark.parametrize("values", VARIED)
def test_a_generator_fills_every_type_and_shape(values):
    usual = {dtype for dtype in kp.DType if not dtype.is_extra}
    for dtype in usual - {kp.DType.QSYMM8_PER_CHANNEL, kp.DType.BOOL}:
        for shape, size in (("0x3", 0), ("1", 1), ("7x2x9", 126)):
            for seed in range(4):
                for array in inputs(shape, dtype, values, seed):
                    assert (array.size, array.dtype) == (size, dtype.storage)


@pytest.mark.parametrize("values", VARIED)
def test_a_generator_fills_the_fp8_and_block_types(values):
    for dtype in (dtype for dtype in kp.DType if dtype.is_extra):
        for shape in ("0x32", "3x0", "32", "7x2x96"):
            case = kp.Case.parse(f"dequantize shape={shape} dtype={dtype} values={values}")
            (tensor,) = inputs_of(case, 0)
            assert (tensor.spec, tensor.array.dtype) == (case.inputs[0], dtype.storage)
            assert tensor.array.nbytes == tensor.spec.nbytes


def test_same_weights_outlast_other_fields_and_seeds():
    first = inputs("4x9", "F32", "same_weights")
    second = inputs("4x9", "F32", "same_weights", seed=1, more="axis=1")
    assert [(a == b).all() for a, b in zip(first, second, strict=True)] == [False, True]


def test_pruning_clears_whole_rows_or_columns():
    zeros = [inputs("20x20", "F32", "pruned", seed)[1] == 0 for seed in range(8)]
    assert all((z == (z.all(0) | z.all(1)[:, None])).all() for z in zeros)
    assert any(z.any() and not z.all() for z in zeros)
