"""ONNX's own tests of RotaryEmbedding and Attention, from the onnx package."""

import numpy as np
import pytest

import kernelproof as kp

onnx = pytest.importorskip("onnx")


def by_head(x, heads):
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def like(first, y):
    return y if first.ndim == 4 else y.swapaxes(1, 2).reshape(*first.shape[:2], -1)


def rotary_embedding(run, given, x, cos, sin, positions=None):
    """Each item of the batch has its own positions, so it is a case of its own."""
    tables = (cos, sin) if positions is None else (cos[positions], sin[positions])
    op = kp.RoPE(bool(given.get("interleaved")))
    items = zip(by_head(x, given.get("num_heads")), *tables, strict=True)
    return like(x, np.concatenate([run(op, item[None], *own) for item, *own in items]))


def attention(run, given, first, k, v, mask=None, past_k=None, past_v=None, lengths=None):
    q = by_head(first, given.get("q_num_heads"))
    k, v = (by_head(x, given.get("kv_num_heads")) for x in (k, v))
    past = 0 if past_k is None else past_k.shape[2]
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    if mask is not None:
        mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
        pads = [(0, 0)] * (mask.ndim - 1) + [(0, k.shape[2] - mask.shape[-1])]
        mask = np.atleast_2d(np.pad(mask, pads, constant_values=-np.inf))
    if lengths is None:
        return like(first, attend(run, given, past, q, k, v, mask))
    items = []
    for n, t in enumerate(lengths):
        own = (
            None
            if mask is None
            else np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))[[n], ..., :t]
        )
        items.append(attend(run, given, t - q.shape[2], q[[n]], k[[n], :, :t], v[[n], :, :t], own))
    return like(first, np.concatenate(items))


def attend(run, given, offset, q, k, v, mask):
    """A band that starts at neither corner, or reaches forward, is given as a mask."""
    s, t = q.shape[2], k.shape[2]
    left = given.get("left_window_size", -1)
    right = 0 if given.get("is_causal") else given.get("right_window_size", -1)
    corner = {t - s: "bottom_right", 0: "top_left"}.get(offset) if right == 0 else None
    if not corner and max(left, right) >= 0:
        ahead = np.arange(t) - np.arange(s)[:, None] - offset
        seen = ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
        mask = np.where(seen, 0 if mask is None else mask, -np.inf)
    window = left + 1 if corner and left >= 0 else None
    op = kp.Attention(corner, given.get("scale"), window, given.get("softcap") or None)
    return run(op, q, k, v, *([] if mask is None else [mask.astype(q.dtype)]))


OPERATORS = {"RotaryEmbedding": rotary_embedding, "Attention": attention}


@pytest.mark.parametrize("backend", ["reference", "oracle", "opencl", "simd:avx2", "simd:neon"])
def test_onnx_node_tests_agree(node_tests, backend, available):
    target = backend if backend in ("reference", "oracle") else available(backend)

    def run(op, *arrays):
        return kp.run(op, *arrays, backend=target).array

    assert len(node_tests) > 90
    for test in node_tests:
        (node,), ((inputs, (expected, *_)),) = test.model.graph.node, test.data_sets
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        arrays = iter(inputs)
        inputs = [np.asarray(next(arrays)) if name else None for name in node.input]
        actual = OPERATORS[node.op_type](run, given, *inputs)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), test.name
        # ONNX rounds every step to the tensors' type, which costs it up to 4 roundings' worth.
        eps = float(kp.Tensor(actual).dtype.finfo.eps)
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(actual, expected, 2 * eps, 1e-6, err_msg=test.name)


def test_every_node_test_is_imported(node_tests, tmp_path):
    from kernelproof.fixtures.models.onnx_layers import onnx_layers

    for test in node_tests:
        onnx.save(test.model, tmp_path / "model.onnx")
        (layer,) = onnx_layers(tmp_path / "model.onnx", {})
        (case,) = layer.cases()
        assert case.outputs[0].size == test.data_sets[0][1][0].size, test.name
