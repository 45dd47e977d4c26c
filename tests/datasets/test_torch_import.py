import re
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, (3, 5), stride=2, padding=(1, 2))
        self.depthwise = nn.Conv2d(4, 4, 3, padding="same", groups=4, bias=False)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x).relu()
        x = torch.cat([x, self.depthwise(x) * 2], 1)
        x = functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
        x = functional.adaptive_avg_pool2d(functional.max_pool2d(x, 2, ceil_mode=True), 1)
        return self.head(x.flatten(1)).softmax(-1)


def test_a_program_with_a_symbolic_batch(cli, listed):
    open_batch = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(Net(), (torch.ones(2, 3, 9, 9),), dynamic_shapes=open_batch)
    torch.export.save(program, "net.pt2")
    assert "(at x.0)" in cli("import", "net.pt2", "-o", "net.toml").err
    run = cli("import", "net.pt2", "-o", "net.toml", "--dim", "x.0=6")
    assert "1 x aten.flatten" in run.out
    assert [re.sub(r" name=\S+| dtype=F32", "", case_id) for case_id in listed("net.toml")] == [
        "conv2d shape=6x3x9x9+4x3x3x5+4 stride=2x2 pad=1x1x2x2",
        "im2col shape=6x3x9x9 kernel=3x5 stride=2x2 pad=1x1x2x2",
        "activate shape=6x4x5x5 activation=relu",
        "conv2d shape=6x4x5x5+4x1x3x3 pad=1x1x1x1 groups=4",
        "depthwise_im2col shape=6x4x5x5 kernel=3x3 pad=1x1x1x1",
        "elementwise shape=6x4x5x5+() kind=mul",
        "concatenate shape=6x4x5x5+6x4x5x5 axis=1",
        "pooling shape=6x8x5x5 kind=avg kernel=3x3 pad=1x1x1x1 exclude_padding=true",
        "pooling shape=6x8x5x5 kind=max kernel=2x2 stride=2x2 ceil_mode=true",
        "pooling shape=6x8x3x3 kind=avg",
        "matmul shape=6x8+8x5+5",
        "softmax shape=6x5",
    ]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.first, self.second = (
            nn.Embedding(11, 8),
            nn.RMSNorm(8, 1e-6),
            nn.LayerNorm([5, 8]),
        )

    def forward(self, tokens):
        x = self.second(functional.silu(self.first(self.table(tokens))))
        y = functional.gelu(x, approximate="tanh").clamp(0, 3)[:, tokens[0].int()]
        return (
            x.argmax(-1),
            y.sum((0, 2), keepdim=True),
            y.max(1).values,
            functional.leaky_relu(y, 0.25).mean(),
        )


def test_the_layers_of_a_transformer(cli, listed):
    program = torch.export.export(Decoder(), (torch.ones(2, 5, dtype=torch.int64),))
    torch.export.save(program, "net.pt2")
    run = cli("import", "net.pt2", "-o", "net.toml")
    assert "tanh approximation" in run.out
    assert [re.sub(r" name=\S+| dtype=F32(?!\+)", "", case) for case in listed("net.toml")] == [
        "gather shape=11x8+2x5 dtype=F32+S64",
        "norm shape=2x5x8+8 kind=rms epsilon=1e-06",
        "activate shape=2x5x8 activation=swish(1)",
        "norm shape=2x40+40+40 kind=layer",
        "activate shape=2x5x8 activation=bounded_relu(3)",
        "gather shape=2x5x8+5 dtype=F32+S32 axis=1 index_type=S32",
        "reduce shape=2x5x8 kind=argmax out_dtype=S64",
        "reduce shape=2x5x8 kind=sum keepdims=true",
        "reduce shape=2x5x1 kind=sum axis=0 keepdims=true",
        "reduce shape=2x5x8 kind=max axis=1",
        "reduce shape=2x5x8 kind=argmax axis=1 out_dtype=S64",
        "activate shape=2x5x8 activation=leaky_relu(0.25)",
        "reduce shape=80 kind=mean",
    ]


def test_a_file_that_is_no_program(cli):
    Path("net.pt2").write_text("not a program")
    run = cli("import", "net.pt2", "-o", "net.toml")
    assert (run.status, "torch.export.save" in run.err) == (2, True)


class Nested(nn.Module):
    def forward(self, x, w):
        x = torch.cond(x.sum() > 0, lambda x, w: x @ w, lambda x, _: x.softmax(0), (x, w))
        with torch.autocast("cpu", torch.bfloat16):
            narrow = functional.linear(x, w)
        return narrow, (x > 0) + (x > 1)


def test_nested_graphs_converted_types_and_the_range_of_a_size(cli, listed):
    rows = [{0: torch.export.Dim("rows", max=16)}, None]
    arguments = torch.ones(3, 4), torch.ones(4, 4)
    torch.export.save(torch.export.export(Nested(), arguments, dynamic_shapes=rows), "net.pt2")
    run = cli("import", "net.pt2", "-o", "net.toml", "--dim", "x.0=17")
    assert (run.status, "at most 16" in run.err) == (2, True)
    run = cli("import", "net.pt2", "-o", "net.toml", "--dim", "x.0=7")
    assert "it is arithmetic on booleans" in run.out
    assert {re.sub(r" name=\S+", "", case_id) for case_id in listed("net.toml")} == {
        "matmul shape=7x4+4x4 dtype=F32",
        "softmax shape=7x4 dtype=F32 axis=0",
        "reduce shape=28 dtype=F32 kind=sum",
        "matmul shape=7x4+4x4 dtype=BF16",
    }
