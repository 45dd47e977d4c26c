"""A run of a reference, as a list of simple steps on numbered storages."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs
import torch

from kernelproof.errors import UsageError

NARROW = (torch.bfloat16, torch.float16)  # the narrower first


def narrowest(dtypes: Iterable[torch.dtype | None]) -> torch.dtype | None:
    present = set(dtypes)
    return next((dtype for dtype in NARROW if dtype in present), None)


class NoRule(UsageError):
    """The reference uses an operation whose error cannot be estimated."""

    def __init__(self, operation: str, reason: str = "has no rule for its error") -> None:
        super().__init__(operation, reason)
        self.operation, self.reason = operation, reason

    def __str__(self) -> str:
        return (
            f"cannot estimate limits: the reference uses {self.operation}, which {self.reason}. "
            "Write that step with other torch operations, or pass its result in as an input"
        )


@attrs.frozen
class History:
    """What the rules need to know of how a tensor came about."""

    narrow: torch.dtype | None = None
    """The narrowest 16-bit float type among all that it was computed from."""
    certain: bool = False
    """It holds integers that no float went into."""
    rounded: bool = False
    """Arithmetic went into it, so its samples have been rounded."""
    summed: bool = False
    """A sum went into it."""
    cast_from: "Ref | None" = None
    # The rest follows a softmax, however it is spelled; see `history.py`.
    masked: bool = False
    maximum: bool = False
    shift: "Ref | None" = None
    weights: "Ref | None" = None
    normalized: bool = False
    total_of: "Ref | None" = None
    logsum_of: "Ref | None" = None


@attrs.frozen
class Ref:
    """A tensor, as a view of a storage. Views and writes in place thus need no rules."""

    storage: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    history: History

    def within(self, rows: torch.Tensor) -> torch.Tensor:
        """This view of each row, where a row holds a whole storage."""
        return rows.as_strided(
            (len(rows), *self.shape),
            (rows.stride(0), *self.strides),
            rows.storage_offset() + self.offset,
        )


@attrs.frozen(eq=False)
class Step:
    name: str
    """Of the ATen operation, or of one of the tape's own steps, such as "given"."""
    operation: Callable[..., Any] | None
    args: Mapping[str, Any]
    """By the names in the operation's schema, with a `Ref` for each tensor."""
    results: tuple[Ref | None, ...]
    backward: bool = False

    @property
    def result(self) -> Ref:
        return next(filter(None, self.results))

    @property
    def operands(self) -> Iterator[Ref]:
        for value in self.args.values():
            for item in value if isinstance(value, list | tuple) else (value,):
                if isinstance(item, Ref):
                    yield item


@attrs.frozen
class Tape:
    steps: list[Step]
    sizes: list[int]
    """Of each storage, in elements."""
    results: list[Ref]
    """The outputs, and then the gradients."""
    wide: torch.dtype
    """The widest type that a kernel is expected to compute in."""
