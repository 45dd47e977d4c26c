"""Ops that are written with the public names alone get what a built-in op gets."""

import numpy as np
import pytest

import kernelproof as kp

IGNORED = -100
reference_sizes = []


class Embedding(kp.Op):
    inputs = {
        "ids": kp.Operand("m", dtype="S64", below="n", also=[IGNORED]),
        "table": "n d",
    }

    def outputs(self, ids, table):
        return ids.shape[0], table.shape[1]


def embedding(calc, op, ids, table, out):
    reference_sizes.append(out.size)
    rows = table.array[np.maximum(ids.array, 0)]
    return calc.copy(np.where(ids.array[:, None] == IGNORED, np.zeros_like(rows), rows), out.dtype)


class Attend(kp.Op):
    inputs = {"q": "b h s d", "k": "b g t d", "v": "b g t e"}
    outputs = {"out": "b h s e", "lse": kp.Operand("b h s", dtype="F32")}
    scale: float = 0.125
    causal: bool = False

    def check_inputs(self, q, k, v):
        kp.require(q.shape[1] % k.shape[1] == 0, "h must be a multiple of g")


def hidden(op, queries, keys):
    return np.triu(np.full((queries, keys), -1e4), 1) * op.causal


def attend(calc, op, q, k, v, out, lse):
    reference_sizes.append(q.size)
    keys, values = (
        calc.load(t).moved(lambda a: np.repeat(a, q.shape[1] // k.shape[1], 1)) for t in (k, v)
    )
    scores = calc.mul(calc.dot(q, keys.moved(lambda a: a.swapaxes(2, 3))), op.scale)
    scores = calc.add(scores, hidden(op, *scores.shape[2:]))
    peak = calc.exact(scores.exact.max(-1, keepdims=True))
    powers = calc.exp(calc.sub(scores, peak))
    total = calc.sum(powers, keepdims=True)
    logarithm = calc.add(calc.log(total), peak).moved(lambda a: a[..., 0])
    return calc.div(calc.dot(powers, values), total), logarithm


kp.define_op(Embedding, reference=embedding)
kp.define_op(Attend, reference=attend, choices={"scale": [0.125, 0.03]})


def looking_up(spoil=lambda ids, table, out: None, **declaration):
    def adapter(device, op, ids, table, out):
        valid = ids.array != IGNORED
        assert ((ids.array[valid] >= 0) & (ids.array[valid] < table.shape[0])).all()
        out.array[...] = 0
        out.array[valid] = table.array[ids.array[valid]]
        spoil(ids.array, table.array, out.array)

    return kp.kernel(Embedding, backend="numpy", name="embedding", **declaration)(adapter)


def attending(spoil=lambda out, lse, keys: None, **declaration):
    def adapter(device, op, q, k, v, out, lse):
        keys, values = (np.repeat(t.array, q.shape[1] // k.shape[1], 1) for t in (k, v))
        scores = q.array.astype(float) @ keys.swapaxes(2, 3) * op.scale
        scores += hidden(op, *scores.shape[2:])
        lse.array[...] = total = np.logaddexp.reduce(scores, -1)
        out.array[...] = np.exp(scores - total[..., None]) @ values
        spoil(out.array, lse.array, k.shape[2])

    return kp.kernel(Attend, backend="numpy", name="attend", **declaration)(adapter)


def cases_of(results):
    return [kp.Case.parse(result.case) for result in results]


def assert_varied(extents):
    assert set(extents) >= {1, 2, 15, 16, 17, 64, 257, 4096}
    assert max(extents) > 65535


@pytest.mark.slow
def test_a_gather_gets_valid_indices_along_every_axis():
    results = kp.check(looking_up(dtypes=["F32", "F16"]))
    assert results, results
    cases = cases_of(results)
    assert {case.dtype for case in cases} == {"F32", "F16"}
    for index, axis in ((0, 0), (1, 0), (1, 1)):
        assert_varied([case.inputs[index].shape[axis] for case in cases])


@pytest.mark.slow
def test_an_attention_gets_valid_cases_along_every_axis():
    results = kp.check(attending())
    assert results, results
    cases = cases_of(results)
    for index, axis in ((0, 0), (0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (2, 3)):
        assert_varied([case.inputs[index].shape[axis] for case in cases])
    assert any(1 < case.inputs[1].shape[1] < case.inputs[0].shape[1] for case in cases)
    assert {(c.op.scale, c.op.causal) for c in cases} == {
        (scale, causal) for scale in (0.125, 0.03) for causal in (False, True)
    }


def test_a_gather_is_shrunk_with_its_indices_in_range():
    def last_row_for_ignored(ids, table, out):
        out[ids == IGNORED] = table[-1]

    (finding,) = kp.check(
        looking_up(last_row_for_ignored), cases=["embedding shape=70+90x33"]
    ).findings
    smallest = kp.Case.parse(finding.example.shrunk.case)
    assert ([spec.shape for spec in smallest.inputs], smallest.data[0]) == (
        [(1,), (1, 1)],
        "[-100]",
    )


def test_an_attention_is_shrunk_along_every_axis():
    def wrong_past_20_keys(out, lse, keys):
        lse += keys > 20

    case = "attend shape=3x6x9x16+3x2x300x16+3x2x300x5"
    (finding,) = kp.check(attending(wrong_past_20_keys), cases=[case]).findings
    shapes = [spec.shape for spec in kp.Case.parse(finding.example.shrunk.case).inputs]
    assert shapes == [(1, 1, 1, 1), (1, 1, 21, 1), (1, 1, 21, 1)]


@pytest.mark.slow
def test_conditions_speak_of_named_axes():
    def wrong_on_whole_blocks(out, lse, keys):
        out += keys % 16 == 0

    small = {"b": 1, "h": [1, 2], "g": 1, "s": range(1, 9), "d": 4, "e": 3, "t": range(1, 300)}
    (finding,) = kp.check(attending(wrong_on_whole_blocks, sizes=small)).findings
    assert any("t is a multiple of 16" in statement for statement in finding.diagnosis)


def last_element(out):
    out[(-1,) * out.ndim] += 1


@pytest.mark.parametrize(
    ("right", "wrong", "case", "place"),
    [
        (
            looking_up,
            lambda ids, table, out: last_element(out),
            "embedding shape=9000+50x300",
            "(8999, 299)",
        ),
        (
            attending,
            lambda out, lse, keys: last_element(out),
            "attend shape=5x4x900x64+5x2x3x64+5x2x3x65 causal=true",
            "(4, 3, 899, 64)",
        ),
        (
            attending,
            lambda out, lse, keys: last_element(out),
            "attend shape=1x2x9001x64+1x2x3x64+1x2x3x65",
            "(0, 1, 9000, 64)",
        ),
    ],
)
def test_a_large_case_is_judged_in_pieces(right, wrong, case, place):
    reference_sizes.clear()
    assert kp.check(right(), cases=[case])
    whole = kp.Case.parse(case)
    assert max(reference_sizes) < 0.7 * max(whole.inputs[0].size, whole.outputs[0].size)
    (result,) = kp.check(right(wrong), cases=[case])
    assert f"first at {place}" in result.message


def test_an_axis_whose_results_depend_on_one_another_is_not_cut():
    assert kp.check(attending(), cases=["attend shape=1x1x17000x64+1x1x3x64+1x1x3x64 causal=true"])


def test_sizes_are_what_a_kernel_gets():
    sizes = {"d": [64, 128], "e": kp.Multiple(8), "s": 1, "t": range(2, 100)}
    kernel = attending(sizes=sizes)
    cases = cases_of(kp.check(kernel, tier="smoke"))
    q, _, v = ([case.inputs[i].shape for case in cases] for i in range(3))
    assert {shape[2:] for shape in q} == {(1, 64), (1, 128)}
    assert all(2 <= t < 100 and e % 8 == 0 for _, _, t, e in v)
    (result,) = kp.check(kernel, cases=["attend shape=1x1x1x64+1x1x2x64+1x1x2x9"])
    assert (result.outcome, result.message) == ("unsupported", "needs e to be a multiple of 8")


def test_within_keeps_a_kernels_values_in_range_and_reaches_its_ends():
    types = {"dtypes": ["QASYMM8_SIGNED"], "when": {"rank": 2}}

    def product(device, op, a, b, out):
        assert b.array.min() > -128
        sums = (a.array.astype(float) - a.zero_point) @ (b.array.astype(float) - b.zero_point)
        codes = np.rint(sums * a.scale * b.scale / out.scale) + out.zero_point
        out.array[...] = codes.clip(-128, 127)

    def declared(low):
        return kp.kernel(kp.MatMul, backend="numpy", within={"b": (low, 127)}, **types)(product)

    assert kp.check(declared(-127), tier="smoke")
    assert {r.outcome for r in kp.check(declared(-128), tier="smoke").failures} == {"adapter_error"}


def test_an_operand_stays_inside_its_domain_when_it_is_shrunk():
    class Root(kp.Op):
        inputs = {"x": kp.Operand("... n", within=(0.3, 0.9))}

    kp.define_op(Root, reference=lambda calc, op, x, out: calc.sqrt(x))

    @kp.kernel(Root, backend="numpy", dtypes=["F32", "BF16"])
    def forgets_the_root(device, op, x, out):
        assert 0.3 <= float(x.array.min()) <= float(x.array.max()) <= 0.9
        out.array[...] = x.array

    assert {r.outcome for r in kp.check(forgets_the_root, tier="smoke").failures} == {"mismatch"}
    with pytest.raises(kp.UsageError, match="outside its range"):
        kp.check(forgets_the_root, cases=["root shape=1 data=[2]"])


def test_a_parameter_may_be_called_scale():
    case = kp.Case.parse("attend shape=1x1x1x1+1x1x1x1+1x1x1x1 dtype=QASYMM8 scale=2 in_scale=0.5")
    assert (case.op.scale, case.inputs[0].scale) == (2, 0.5)
    assert kp.Case.parse(case.id).tensors == case.tensors


def test_a_known_bug_of_a_users_op_is_named():
    class Offset(kp.Op):
        inputs = {"x": "rows n", "shift": kp.Operand("n", optional=True)}

    def reference(calc, op, x, *rest):
        return calc.add(x, rest[0] if rest[1:] else 0)

    bugs = {"subtracts the shift": lambda calc, op, x, shift, out: calc.sub(x, shift)}
    kp.define_op(Offset, reference=reference, known_bugs=bugs)

    @kp.kernel(Offset, backend="numpy")
    def subtracts(device, op, x, shift, out):
        out.array[...] = x.array - shift.array

    (finding,) = kp.check(subtracts, tier="smoke").findings
    assert "subtracts the shift" in finding.diagnosis[0]


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ({"sizes": {"ss": 1}}, "did you mean 's'"),
        ({"sizes": {"s": []}}, "lists no extent"),
        ({"sizes": {"s": 1.5}}, "must be an integer"),
        ({"within": {"x": (0, 1)}}, "unknown attend input"),
        ({"within": {"q": (1, 0)}}, r"within is \(low, high\)"),
        ({"strided": ["paded"]}, "did you mean 'padded'"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(declaration, words):
    with pytest.raises(kp.UsageError, match=words):
        attending(**declaration)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("attend shape=1x1x1x4+1x1x1x5+1x1x1x1", "disagree in d"),
        ("attend shape=1x3x1x4+1x2x1x4+1x2x1x1", "multiple of g"),
        ("embedding shape=3+4", "table must have 2 axes"),
        ("embedding shape=3+4x2 dtype=S32+F32", "ids must be S64"),
        ("embedding shape=3+0x2", "indexes an empty axis"),
    ],
)
def test_a_case_that_breaks_the_signature_is_refused(case, words):
    with pytest.raises(kp.InvalidConfiguration, match=words):
        kp.Case.parse(case)
