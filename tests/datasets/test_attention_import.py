import re

import onnx
import torch
from torch.nn.functional import scaled_dot_product_attention


def imported(cli, listed, model):
    cli("import", model, "-o", "cases.toml")
    ids = [re.sub(r" name=\S+| dtype=F32", "", case_id) for case_id in listed("cases.toml")]
    return [case_id for case_id in ids if case_id.startswith(("rope", "attention"))]


class Layer(torch.nn.Module):
    def forward(self, q, k, mask, table):
        q = q + torch.cat((-q[..., 4:], q[..., :4]), dim=-1)
        k = k + torch.stack((-k[..., 1::2], k[..., ::2]), dim=-1).flatten(-2)
        q = torch.onnx.ops.rotary_embedding(q, table, table, rotary_embedding_dim=4)
        q = scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
        return scaled_dot_product_attention(q[0], q[0], q[0], mask, scale=0.25)


def test_torch(cli, listed):
    inputs = torch.ones(1, 4, 3, 8), torch.ones(1, 2, 5, 8), torch.ones(3, 3) > 0
    torch.export.save(torch.export.export(Layer(), (*inputs, torch.ones(1, 3, 2))), "layer.pt2")
    assert imported(cli, listed, "layer.pt2") == [
        "rope shape=1x4x3x8+3x4+3x4 values=angles",
        "rope shape=1x2x5x8+5x4+5x4 interleaved=true values=angles",
        "rope shape=1x4x3x8+3x2+3x2 values=angles",
        "attention shape=1x4x3x8+1x2x5x8+1x2x5x8 causal=top_left",
        "attention shape=1x4x3x8+1x4x3x8+1x4x3x8+3x3 score_scale=0.25 values=masked_keys",
    ]


def test_onnx_with_a_cache(cli, listed):
    text = """<ir_version: 10, opset_import: ["": 23]>
    layer (float[2,1,32] x, float[2,1,16] kv, float[2,2,6,8] past, float[2,1,4] table) => (y) {
        q = RotaryEmbedding<num_heads=4, interleaved=1>(x, table, table)
        y, k, v = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1, scale=0.1, softcap=30.0>
            (q, kv, kv, , past, past)
    }"""
    onnx.save(onnx.parser.parse_model(text), "layer.onnx")
    assert imported(cli, listed, "layer.onnx") == [
        "rope shape=2x4x1x8+1x4+1x4 interleaved=true values=angles",
        "attention shape=2x4x1x8+2x2x7x8+2x2x7x8 causal=bottom_right score_scale=0.1 softcap=30.0",
    ]
