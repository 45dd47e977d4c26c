"""A large case is screened tile by tile. That must give the verdicts of the plain way."""

import attrs
import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.dtypes import bits_of
from kernelproof.fixtures import generators
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.reference.bounds.precision import Shortcut
from kernelproof.validation.check import cutting
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.parallel import in_parallel
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.screening import NEGLIGIBLE_SHARE, screen
from kernelproof.validation.session.catalogue import shared_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETICS = [
    Arithmetic(),
    Arithmetic(glsl=True, flushed={"F32", "F16"}, truncated=frozenset({"F32", "F16"})),
    Arithmetic(fast_math=True, multiply="TF32", nan="ignore", rounding="away"),
    Arithmetic(round_before_requantizing=True, quantized_pad="code_0", accumulate="F64"),
    Arithmetic(accumulate="F16", dequantize_first=True, requantization="fixed", nan="propagate"),
]
QUANTIZED = "dtype=QASYMM8 scale=0.5 zero_point=117 out_scale=1 out_zero_point=91"
CASES = [
    "softmax shape=64x70 dtype=F32",
    "softmax shape=70x48 dtype=F16 axis=0 values=wide",
    "softmax shape=64x65 dtype=QASYMM8 scale=0.6 out_scale=0.00390625",
    "norm shape=48x90+90+90 dtype=BF16 kind=layer",
    "norm shape=48x90+90 dtype=F32 kind=rms",
    "rope shape=2x4x16x32+16x8+16x8 dtype=F16",
    "activate shape=50x80 dtype=F32 activation=gelu",
    f"activate shape=50x80 {QUANTIZED} activation=relu",
    "activate shape=4x20x50 dtype=F16 activation=swish",
    "elementwise shape=60x1+1x70 dtype=U8 kind=sub",
    "matmul shape=128x4+4x96 dtype=F32",
    "matmul shape=96x3+3x64+64 dtype=F16 activation=relu",
    "pooling shape=4x8x13x13 dtype=F32 kind=max kernel=3 stride=2 indices=true",
    "pooling shape=4x8x9x9 dtype=F32 kind=avg kernel=3 pad=1",
    "attention shape=2x4x12x8+2x4x12x8+2x4x12x8 dtype=F32 causal=top_left",
    "reduce shape=128x40 dtype=F32 kind=argmax",
    "im2col shape=2x4x9x9 dtype=F32 kernel=3 pad=1",
]


def legal_outputs(prepared, arithmetic, random, reach):
    """Each element lies at random within that share of its range, if it is legal there."""
    outputs = prepared.blank_outputs()
    for piece, index, legal in prepared.expectations(arithmetic):
        values = legal.value
        if legal.real is not None:
            end = np.where(random.random(values.shape) < 0.5, legal.real.lo, legal.real.hi)
            real = legal.real.exact + (end - legal.real.exact) * reach * random.random(values.shape)
            moved = (real if legal.dtype.is_float else np.rint(real)).astype(values.dtype)
            values = np.where(legal.admits(moved) & (not legal.operands), moved, values)
        outputs[index][piece.window] = values
    return outputs


def cut_small(case_id, monkeypatch):
    """The case with a few pieces of a few tiles each: to be screened, and to be judged plainly."""
    case = Case.parse(case_id)
    monkeypatch.setattr(cutting, "PIECE_ELEMENTS", case.size // 3)
    monkeypatch.setattr(cutting, "TILE_ELEMENTS", case.size // 12)
    screened, plain = (PreparedCase(case, inputs_of(case, 0)) for _ in range(2))
    plain.is_large = False
    assert screened.is_large
    assert len(plain.pieces) > 1
    return screened, plain


def same_verdict(screened, plain, arithmetic, outputs):
    got, wanted = (judge(prepared, arithmetic, outputs) for prepared in (screened, plain))
    assert (got.outcome, got.message, got.weak) == (wanted.outcome, wanted.message, wanted.weak)
    assert got.gravity == wanted.gravity
    assert not (got.mismatch and np.shares_memory(got.mismatch.actual, outputs[0]))
    if wanted.bound_used is not None:
        slack = NEGLIGIBLE_SHARE if wanted.bound_used <= NEGLIGIBLE_SHARE else 1e-4
        assert got.bound_used == pytest.approx(wanted.bound_used, abs=slack)
    return got


@pytest.mark.parametrize("op", built_in_ops())
def test_quick_ranges_lie_within_the_full_ones(op):
    cases = [case for case in shared_cases(op, "smoke") if case.size < 20_000]
    overflowing = [Case.parse("pooling shape=1x4x9x9 kind=l2 kernel=3 values=large")]
    for number, case in enumerate(overflowing * (op == "pooling") + cases[::2]):
        prepared, arithmetic = PreparedCase(case, inputs_of(case, 0)), ARITHMETICS[number % 5]
        shortcut = Shortcut(case.size // 16 * (number % 3))
        narrower = prepared.definition.expected(prepared.whole, arithmetic, None, shortcut)
        for quick, (_, _, full) in zip(narrower, prepared.expectations(arithmetic), strict=True):
            ends = [end for end in (quick.lo, quick.hi) if end is not None]
            for end in (quick.value, *ends, *[np.nan, np.inf, 0] * quick.dtype.is_float):
                values = np.broadcast_to(end, quick.value.shape).astype(quick.value.dtype)
                assert not (quick.admits(values) & ~full.admits(values)).any(), case.id


@pytest.mark.parametrize("case", CASES)
def test_verdict_is_that_of_the_plain_way(case, monkeypatch):
    screened, plain = cut_small(case, monkeypatch)
    random = np.random.default_rng(CASES.index(case))
    for arithmetic, reach in ((Arithmetic(), 0.02), (ARITHMETICS[1 + random.integers(4)], 0.9)):
        same_verdict(screened, plain, arithmetic, legal_outputs(plain, arithmetic, random, reach))
    outputs = legal_outputs(plain, Arithmetic(), random, 0.001)
    assert not screen(screened, Arithmetic(), outputs)[0].unsettled
    assert len(screened.vouched) == len(screened.pieces)

    outcomes = set()
    for place in (0, -1, *random.integers(outputs[0].size, size=3)):
        planted = [output.copy() for output in outputs]
        bits = bits_of(planted[random.integers(len(planted))]).reshape(-1)
        bits[place] ^= 1 << int(random.integers(8 * bits.itemsize))
        outcomes.add(same_verdict(screened, plain, Arithmetic(), planted).outcome)
    assert "mismatch" in outcomes


@pytest.mark.parametrize("case", [CASES[0], CASES[3], CASES[5]])
def test_one_element_just_inside_passes_and_just_outside_fails(case, monkeypatch):
    screened, plain = cut_small(case, monkeypatch)
    random = np.random.default_rng(0)
    for piece, _, legal in plain.expectations(Arithmetic()):
        (output,) = outputs = legal_outputs(plain, Arithmetic(), random, 0)
        place = tuple(random.integers(legal.value.shape))
        output[piece.window][place] = edge = output.dtype.type(legal.hi[place])
        assert same_verdict(screened, plain, Arithmetic(), outputs).outcome == "passed"
        output[piece.window][place] = np.nextafter(edge, output.dtype.type(np.inf))
        assert same_verdict(screened, plain, Arithmetic(), outputs).message.startswith("1 of ")


def test_many_f16_results_are_stored_as_few_are():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    calc = kp.Calculator(Arithmetic(), "F16")
    stored = calc.store(calc.exact(every), kp.Tensor(every).spec).value
    assert np.array_equal(np.isnan(stored), np.isnan(every))
    assert np.array_equal(bits_of(stored)[~np.isnan(every)], bits_of(every)[~np.isnan(every)])


def test_ties_must_agree_between_the_tiles_of_a_piece(monkeypatch):
    screened, plain = cut_small(
        f"activate shape=48x80 {QUANTIZED} activation=identity", monkeypatch
    )
    (output,) = outputs = legal_outputs(plain, Arithmetic(), np.random.default_rng(0), 0)
    tile = list(screened.cutter.tiles(screened.pieces[1]))[-1]
    output[tile.window] = plain.definition.expected(tile, Arithmetic())[0].hi
    assert "different codes" in same_verdict(screened, plain, Arithmetic(), outputs).message


def test_errors_are_tested_together_over_the_tiles_of_a_piece(monkeypatch):
    screened, plain = cut_small("matmul shape=8x24x64+8x64x24 dtype=F32", monkeypatch)
    (output,) = outputs = plain.blank_outputs()
    for piece, _, legal in plain.expectations(Arithmetic()):
        output[piece.window] = (legal.real.exact + legal.real.hi) / 2
    assert next(screened.cutter.tiles(screened.pieces[0])).outputs[0].size < 1000
    assert same_verdict(screened, plain, Arithmetic(), outputs).statistical


def test_zeros_must_pass_in_every_tile_for_a_weak_case(monkeypatch):
    screened, _ = cut_small("activate shape=48x80 dtype=F32 activation=relu", monkeypatch)
    for last, weak in ((-1, True), (1, False)):
        screened.whole.inputs[0].array[...] = -1
        screened.whole.inputs[0].array[-1, -1] = last
        output = np.maximum(screened.whole.inputs[0].array, 0)
        assert judge(screened, Arithmetic(), [output]).weak is weak


def test_oracle_that_differs_in_one_element_of_a_large_case_is_heard(monkeypatch):
    screened, plain = cut_small(CASES[0], monkeypatch)
    marked, right = float(screened.whole.inputs[0].array[41, 7]), plain.definition.oracle

    def oracle(op, x, **specs):
        return right(op, x, **specs)[0] * (1 + 0.01 * (x == marked))

    screened.definition = attrs.evolve(screened.definition, oracle=oracle)
    judge(screened, Arithmetic(), legal_outputs(plain, Arithmetic(), np.random.default_rng(0), 0))
    assert "the oracle is wrong: first at (41, 7)" in screened.dispute


@pytest.mark.parametrize("dtype", ["F32", "U8"])
def test_every_unwritten_element_of_a_large_case_is_counted(dtype, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_ELEMENTS", 5000)

    @kp.kernel(kp.Elementwise, backend="numpy", dtypes=[dtype], when={"kind": "max"})
    def short(device, op, x, y, out):
        out.array[:50] = np.maximum(x.array, y.array)[:50]

    case = Case.parse(f"elementwise shape=100x90+100x90 dtype={dtype} kind=max")
    with Worker("numpy") as worker:
        first = check_case(short, worker, PreparedCase(case, inputs_of(case, 0)), 30)
    assert first.message.startswith("4500 of 9000 elements never written; first at (50, 0)")


def test_large_case_whose_legal_results_vary_is_unstable(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_ELEMENTS", 5000)
    runs = []

    @kp.kernel(kp.Reduce, backend="numpy", when={"kind": "sum"})
    def drifting(device, op, x, out):
        runs.append(1)
        out.array[...] = x.array.sum(-1, dtype=np.float64) + 1e-4 * (len(runs) == 1)

    case = Case.parse("reduce shape=40x300 dtype=F32 kind=sum")
    prepared = PreparedCase(case, inputs_of(case, 0))
    with Worker("numpy") as worker:
        assert check_case(drifting, worker, prepared, 30).outcome == "unstable"
    assert prepared.is_large


@pytest.mark.parametrize("values", ["uniform", "wide", "any_size", "runs"])
@pytest.mark.parametrize("dtype", ["F16", "S32"])
def test_values_drawn_on_threads_are_those_drawn_in_turn(values, dtype, monkeypatch):
    monkeypatch.setattr(generators, "_BLOCK", 100)
    case = Case.parse(f"elementwise shape=1234+1234 dtype={dtype} kind=add values={values}")
    spread = [tensor.array.tobytes() for tensor in inputs_of(case, 3, in_parallel)]
    in_turn = lambda self, fill, blocks: [fill(self, n) for n in range(blocks)]  # noqa: E731
    monkeypatch.setattr("kernelproof.fixtures.randomness.Random.in_blocks", in_turn)
    assert spread == [tensor.array.tobytes() for tensor in inputs_of(case, 3)]
