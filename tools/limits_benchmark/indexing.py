"""Embeddings, bags of them, top-k and the maximum with its index."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tools.limits_benchmark.parts import (
    ALL,
    F32,
    NARROW,
    Draw,
    Function,
    Kernel,
    as_if_dense,
    by_hand,
    in_f32,
    running_sum,
    through,
    variants,
)

PADDING = 0
K = 3
CANDIDATES = 4096


def _tables(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    return {
        "normal": (r(50, 24), r.below(50, 12, 6)),
        "two rows": (r(2, 8), r.below(2, 1, 1500)),
        "only padding": (r(4, 5), torch.zeros_like(r.below(1, 1, 1))),
        "an expanded index": (r(30, 6), r.below(30, 4, 7)[:, :1].expand(4, 7)),
    }


def _scattered(how: str, dtype: torch.dtype, table: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """The table's gradient, from that of each row that was looked up."""
    index, rows, total = index.flatten(), rows.flatten(0, -2), torch.zeros_like(table)
    if how == "gradients summed narrowly":
        for row in index.unique():
            total[row] = running_sum(rows[index == row], 0, dtype)[0]
    elif how == "gradients overwrite each other":
        total[index] = rows
    elif how == "as a product":
        total = functional.one_hot(index, len(table)).T.float() @ rows
    else:
        total.index_add_(0, index, through(rows, torch.float16) if how == "F16 gradients" else rows)
    if how != "padding gets a gradient":
        total[PADDING] = 0
    return total


@by_hand
def _embedding_model(how: str, dtype: torch.dtype, table: Tensor, index: Tensor) -> Any:
    index = as_if_dense(index) if how == "ignores the index's stride" else index
    return table[index], lambda g: [_scattered(how, dtype, table, index, g)]


def _embedding(table: Tensor, index: Tensor) -> Tensor:
    return functional.embedding(index, table, PADDING)


_TABLE_FAULTS = {
    "gradients summed narrowly": NARROW,
    "gradients overwrite each other": ALL,
    "padding gets a gradient": ALL,
    "ignores the index's stride": ALL,
    "F16 gradients": F32,
}
# On a CPU, torch's own 16-bit kernels for these two sum the gradients in 16 bits.
EMBEDDING = Function(
    "embedding",
    _embedding,
    _tables,
    [
        Kernel("torch in F32", in_f32(_embedding), f32_inside=True),
        *variants(_embedding_model, ["atomic adds", "as a product"], _TABLE_FAULTS),
    ],
)


def _bag(table: Tensor, index: Tensor) -> Tensor:
    counted = (index != PADDING)[..., None]
    return (table[index] * counted).sum(1) / counted.sum(1).clamp(min=1)


@by_hand
def _bag_model(how: str, dtype: torch.dtype, table: Tensor, index: Tensor) -> Any:
    index = as_if_dense(index) if how == "ignores the index's stride" else index
    counted = ((index != PADDING) | (how == "padding is not skipped"))[..., None]
    shares = counted / counted.sum(1, True).clamp(min=1)
    if how == "padding gets a gradient":
        counted = torch.ones_like(counted)
    back = counted * shares.amax(1, True)
    output = (table[index] * shares).sum(1)
    return output, lambda g: [_scattered(how, dtype, table, index, g[:, None] * back)]


EMBEDDING_BAG = Function(
    "embedding bag",
    _bag,
    _tables,
    [
        Kernel(
            "torch in F32",
            in_f32(
                lambda table, index: functional.embedding_bag(index, table, padding_idx=PADDING)
            ),
            f32_inside=True,
        ),
        *variants(
            _bag_model,
            ["atomic adds", "as a product"],
            _TABLE_FAULTS | {"padding is not skipped": ALL},
        ),
    ],
)


def _keys(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    nearly_equal = r(2, 8000, mean=1, spread=1e-4 if r.dtype == torch.float32 else 0.01)
    nearly_equal[0, -1] = nearly_equal.max() * 1.01
    rows = {
        "normal": r(40, 60),
        "negative": r(6, 13, mean=-5),
        "ties": r.few(10, 12),
        "constant rows": r.constant_rows(3, 9),
        "nearly equal": nearly_equal,
    }
    return {name: (x,) for name, x in rows.items()}


def _chosen(how: str, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    keys, n = x.detach().float(), x.shape[1]
    if how == "candidates are cut short":
        keys = keys[:, :CANDIDATES]
    if how == "compares in F16":
        keys = through(keys, torch.float16)
    if how == "compares magnitudes":
        keys = keys.abs()
    if how == "spare lanes hold 0":
        keys = functional.pad(keys, (0, -n % 8))
    if how == "last of a tie":
        index = n - 1 - keys.flip(1).argsort(dim=1, descending=True, stable=True)[:, :k]
    else:
        index = keys.argsort(dim=1, descending=True, stable=True)[:, :k]
    values = functional.pad(x, (0, 8)).gather(1, index)
    equal = keys[:, None] == values[..., None]
    if how == "repeats a tied index":
        index = equal.int().argmax(2)
    if how == "adds up tied indices":
        index = (equal * torch.arange(n, device=x.device)).sum(2)
    if how == "index within its block":
        index = index % 32
    if how == "gradient goes to the first columns":
        values = values.detach() + (x - x.detach())[:, :k]
    return values, index


def _by_elimination(x: Tensor) -> tuple[Tensor, Tensor]:
    left, places = x.detach().clone(), []
    for _ in range(K):
        places.append(left.argmax(1, keepdim=True))
        left.scatter_(1, places[-1], -math.inf)
    return x.gather(1, torch.cat(places, 1)), torch.cat(places, 1)


_CHOICE_FAULTS = dict.fromkeys(
    (
        *("candidates are cut short", "compares magnitudes", "spare lanes hold 0"),
        *("index within its block", "gradient goes to the first columns"),
    ),
    ALL,
) | {"compares in F16": F32}
TOP_K = Function(
    "top-k",
    lambda x: tuple(x.topk(K)),
    _keys,
    [
        Kernel("torch", lambda x: tuple(x.topk(K))),
        Kernel("by elimination", _by_elimination),
        *variants(
            lambda how, x: _chosen(how, x, K),
            ["first of a tie", "last of a tie"],
            _CHOICE_FAULTS | {"repeats a tied index": ALL},
        ),
    ],
)
MAXIMUM = Function(
    "maximum and argmax",
    lambda x: (x.amax(1, keepdim=True), x.argmax(1, keepdim=True)),
    _keys,
    [
        Kernel("torch", lambda x: tuple(x.max(1, keepdim=True))),
        Kernel("shares the gradient", lambda x: (x.amax(1, True), x.argmax(1, True))),
        *variants(
            lambda how, x: _chosen(how, x, 1),
            ["first of a tie", "last of a tie"],
            _CHOICE_FAULTS | {"adds up tied indices": ALL},
        ),
    ],
)
