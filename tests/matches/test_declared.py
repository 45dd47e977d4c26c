"""`kp.matches`: each thing that a function owes, broken once."""

import ctypes

import pytest
import torch
from torch.nn import functional

import kernelproof as kp

ROWS = {"x": "rows n"}
LABELLED = {"logits": "rows n", "labels": kp.Operand("rows", dtype="S64", below="n", also=[-100])}


def double(x):
    return x * 2


def plain_norm(x, weight, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def checked(function, reference=double, fields="shape=2x4", inputs=ROWS, **declared):
    """The results on one case."""
    kernel = kp.matches(reference, inputs=inputs, name="f", **declared)(function)
    return kp.check(kernel, cases=[f"f {fields}"])


def norm_checked(function, fields="", **declared):
    inputs = {"x": "rows n", "weight": "n"}
    declared |= {"params": {"eps": [1e-6, 1e-2]}, "dtypes": ["F32", "BF16"], "backward": True}
    return checked(function, plain_norm, f"shape=4x16+16 {fields}", inputs, **declared)


def test_a_right_function_passes_says_so_and_stays_callable():
    @kp.matches(lambda x, dim: x.softmax(dim), inputs=ROWS, params={"dim": [-1, 0]}, backward=True)
    def softmax(x, dim):
        return (x - x.logsumexp(dim, keepdim=True)).exp()

    assert softmax(torch.zeros(1, 2), dim=-1).tolist() == [[0.5, 0.5]]
    views = "memory_order=1x0 dim=0"  # the op cannot take the name of the built-in softmax
    results = kp.check(softmax, cases=["my_softmax shape=3x19", f"my_softmax shape=5x2 {views}"])
    assert [(r.outcome, r.estimated, r.level) for r in results] == [("passed", True, "strict")] * 2
    assert "limits are estimated, and reference and oracle are one function" in str(results)


def test_a_pass_says_its_level_and_compute_demands_the_strict_one():
    (lenient,) = norm_checked(plain_norm, "dtype=BF16")
    assert (lenient.outcome, lenient.level) == ("passed", "lenient")

    def wide(x, weight, eps):
        return plain_norm(x.float(), weight.float(), eps).to(x.dtype)

    (strict,) = norm_checked(wide, "dtype=BF16", compute="F32")
    assert (strict.outcome, strict.level) == ("passed", "strict")

    def cancels(x):
        return (x + 256) - 256

    declared = {"fields": "shape=1x1 dtype=BF16 data=[1]", "dtypes": "BF16"}
    assert checked(cancels, cancels, **declared).passed
    assert checked(cancels, cancels, compute="F32", **declared)[0].outcome == "mismatch"


def test_a_wrong_gradient_is_named_and_shrunk():
    def frozen_statistics(x, weight, eps):
        return x * (x.detach().square().mean(-1, keepdim=True) + eps).rsqrt() * weight

    (finding,) = norm_checked(frozen_statistics).findings
    assert finding.diagnosis == ["the gradient of x is wrong"]
    assert finding.detail.case.startswith("f shape=1x1+1 ")
    assert [grid.name for grid in finding.detail.inputs] == ["x", "weight"]


def test_the_path_without_gradients_runs_too():
    (result,) = checked(
        lambda x: x * (2 if x.requires_grad else 3), fields="shape=1x1", backward=True
    )
    assert result.message.startswith("the result under no_grad: 1 of 1 elements wrong")


def test_a_backward_pass_meets_a_strided_gradient():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(lambda _, dy: dy.as_strided(dy.shape, (dy.shape[1], 1)) * 2)

    transposed = "shape=2x2 memory_order=none+1x0+none+none"
    assert checked(lambda x: Double.apply(x), backward=True).passed
    (result,) = checked(lambda x: Double.apply(x), fields=transposed, backward=True)
    assert result.message.startswith("the gradient of x")


def skips_a_column(x):
    out = torch.empty_like(x)
    out[:, :-1] = x[:, :-1] * 2
    return out


def writes_past_its_output(x):
    out = x.new_zeros(x.shape).add_(x * 2)
    ctypes.memset(out.data_ptr() + out.nbytes, 0, 4)
    return out


def reads_a_blank_workspace(x):
    return x * 2 + 0 * torch.empty(1)


@pytest.mark.parametrize(
    ("function", "outcome", "words"),
    [
        (skips_a_column, "unwritten", "2 of 8 elements never written; first at (0, 3)"),
        (writes_past_its_output, "out_of_bounds", "the torch.new_zeros at test_declared.py:"),
        (reads_a_blank_workspace, "mismatch", "got nan"),
        (lambda x: (x * 2).flatten(), "mismatch", "the result has the shape 8, not 2x4"),
        (lambda x: x.double() * 2, "mismatch", "has the type torch.float64, not torch.float32"),
        (lambda x: (x * 2).to("meta"), "mismatch", "has the device meta, not cpu"),
        (lambda x: (x * 2, x), "mismatch", "gives 2 result(s), but the reference 1"),
        (lambda x: x.mul_(2), "input_modified", "changed 8 of 8 elements of x"),
        (lambda x: x[{}], "adapter_error", "Error"),
    ],
)
def test_a_broken_promise_fails(function, outcome, words):
    (result,) = checked(function)
    assert result.outcome == outcome
    assert words in result.message
    assert not result.slight


def test_a_table_that_a_function_keeps_outlives_its_case():
    tables = {}

    def keeps(x):
        return x * tables.setdefault("twos", torch.full((1,), 2.0))

    kernel = kp.matches(double, inputs=ROWS)(keeps)
    assert kp.check(kernel, cases=[f"keeps shape=3x{n}" for n in (1, 2, 3)]).passed


def test_refusals_are_declined_and_listed_by_message():
    @kp.matches(double, inputs=ROWS)
    def picky(x):
        if x.shape[1] == 3:
            raise NotImplementedError("no threes")
        if x.shape[1] == 5:
            raise ValueError("no fives")
        assert x.shape[1] != 7, "no sevens"
        return x + x

    results = kp.check(picky, cases=[f"picky shape=2x{n}" for n in (2, 3, 5, 7)])
    assert [result.outcome for result in results] == ["passed", *["unsupported"] * 3]
    for words in ("NotImplementedError: no threes", "ValueError: no fives", "Error: no sevens"):
        assert words in str(results)


def test_results_in_a_tuple_or_in_place():
    def add_and_scale(x, residual):
        return residual.add_(x) * 2

    def forgets_the_residual(x, residual):
        return (residual + x) * 2

    inputs = {"x": "n", "residual": kp.Operand("n", may_modify=True)}
    assert checked(add_and_scale, add_and_scale, "shape=9+9", inputs, backward=True).passed
    (result,) = checked(forgets_the_residual, add_and_scale, "shape=9+9", inputs)
    assert result.message.startswith("the new residual: 9 of 9")

    def returns_nothing(x):
        x *= 2

    assert checked(returns_nothing, inputs={"x": kp.Operand("rows n", may_modify=True)}).passed
    (result,) = checked(lambda x: (x.amax(-1), x.argmin(-1)), lambda x: x.max(-1))
    assert result.message.startswith("result 1: 2 of 2")


def test_may_modify_can_be_limited_to_the_run_with_gradients():
    def overwrites(x, always):
        y = x * 2
        if always or x.requires_grad:
            x.data.zero_()
        return y

    declared = {"inputs": {"x": kp.Operand("rows n", may_modify="backward")}, "backward": True}
    assert checked(lambda x: overwrites(x, False), **declared).passed
    assert "of x under no_grad" in checked(lambda x: overwrites(x, True), **declared)[0].message


def test_masks_lengths_and_statistics_of_another_type():
    def pooled(x, mask, lengths, scale):
        kept = mask & (torch.arange(x.shape[1], device=x.device) < lengths[:, None])
        return torch.where(kept, x, 0).sum(-1) * scale, kept

    def multiplies(x, mask, lengths, scale):
        kept = pooled(x, mask, lengths, scale)[1]
        return (x * kept).sum(-1) * scale, kept

    inputs = {"x": "b t", "mask": kp.Operand("b t", dtype="BOOL")}
    inputs["lengths"] = kp.Operand("b", dtype="S32", within=(1, "t"))
    inputs["scale"] = kp.Operand("b", dtype="F32")
    case = "shape=4x3+4x3+4+4 dtype=BF16 values="
    assert checked(multiplies, pooled, f"{case}uniform", inputs, dtypes="BF16").passed
    assert checked(pooled, pooled, f"{case}unused_nan", inputs, dtypes="BF16").passed
    (result,) = checked(multiplies, pooled, f"{case}unused_nan", inputs, dtypes="BF16")
    assert result.outcome == "mismatch"
    assert "data=[0,nan]+[0,0]+[1]+[0]" in result.shrunk.case


def test_generated_cases_find_a_running_maximum_that_starts_at_minus_infinity():
    def plain(logits, labels):
        return functional.cross_entropy(logits, labels, reduction="none")

    @kp.matches(plain, inputs=LABELLED, sizes={"rows": range(1, 4)}, strided=False)
    def by_blocks(logits, labels):
        top, total = torch.full((len(labels),), -torch.inf), 0
        for block in logits.split(256, -1):
            new = torch.maximum(top, block.amax(-1))
            top, total = new, total * (top - new).exp() + (block - new[:, None]).exp().sum(-1)
        picked = logits.gather(-1, labels.clamp(min=0)[:, None])[:, 0]
        return torch.where(labels == -100, 0, top + total.log() - picked)

    results = kp.check(by_blocks, tier="smoke")
    assert {kp.Case.parse(result.case).values for result in results.failures} == {"masked_start"}
    assert results.findings[0].detail.case.startswith("by_blocks shape=1x257+1 ")


def test_where_names_axes_and_parameters():
    declared = {"params": {"k": [2, 5]}, "where": lambda n, k: n > k}
    top = lambda x, k: x.topk(k).values  # noqa: E731
    assert checked(top, top, "shape=2x5 k=2", **declared).passed
    assert checked(top, top, "shape=2x5 k=5", **declared)[0].outcome == "unsupported"


def test_a_reference_that_fails_for_one_parameter_is_an_error():
    def misspelt(x, causal):
        return x.trill() if causal else x

    kernel = kp.matches(misspelt, inputs=ROWS, params={"causal": [False, True]})(misspelt)
    with pytest.raises(kp.UsageError, match=r"causal=true.*no attribute 'trill'"):
        kp.check(kernel, tier="smoke")


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"inputs": {"x": "n", "y": "n"}}, r"the reference must take \(x, y\)"),
        ({"inputs": ["x"]}, "`inputs` names each tensor's axes"),
        ({"backend": "opencl"}, "runs on torch:cpu or torch:cuda"),
        ({"backward": ["y"]}, "unknown float input in `backward` 'y'"),
        ({"where": lambda row: row > 1}, "did you mean 'rows'"),
        ({"sizes": {"m": 3}}, "axis in `sizes` 'm'"),
        ({"params": {"act": torch.relu}}, "a case id can spell"),
        ({"compute": "F16"}, 'compute is "F32"'),
        ({"dtypes": "QASYMM8"}, "torch has no QASYMM8"),
        ({"rtol": 1e-3}, "takes no rtol: it estimates"),
        ({"may_modify": ["x"]}, "say so in `inputs`"),
        ({"fastmath": True}, "did you mean 'fast_math'"),
    ],
)
def test_a_bad_declaration_is_refused(declared, words):
    with pytest.raises(kp.UsageError, match=words):
        kp.matches(double, **{"inputs": ROWS} | declared)(double)


def test_minus_infinity_is_no_mask_to_a_pointwise_function():
    fields = "shape=2x4 values=masked_start"
    assert checked(lambda x: x - 0.1 * x, lambda x: x * 0.9, fields).passed
    logarithm = lambda x: x.log_softmax(-1)  # noqa: E731
    assert not checked(lambda x: logarithm(x) + 0 * x, logarithm, fields).passed


def plain_sigmoid(x):
    return 1 / (1 + (-x).exp())


@pytest.mark.parametrize("function", [torch.sigmoid, functional.sigmoid, torch.nn.Sigmoid()])
def test_a_function_of_a_library_can_be_declared_inside_a_test(function):
    assert checked(function, plain_sigmoid).passed
