from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelproof.errors import UsageError

if TYPE_CHECKING:
    from kernelproof.fixtures.models.importing import Layer


def import_(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An .onnx file, or a .pt2 from torch.export.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.toml", help="The dataset to add to.")
    ],
    dim: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="A symbolic size, by its name or as INPUT.AXIS."),
    ] = None,
) -> None:
    """Turn the layers of a model into a dataset."""
    from kernelproof.fixtures.files.saving import require_savable, save_cases
    from kernelproof.fixtures.models.importing import gather
    from kernelproof.validation.report.wording import counted, printable
    from kernelproof.validation.session.options import listed

    require_savable(output)
    imported = gather(_layers(model, dict(map(_size, listed(tuple(dim or ()))))))
    if imported.unmapped:
        print(f"{counted(sum(map(len, imported.unmapped.values())), 'layer')} not mapped:")
    for (kind, reason), names in sorted(imported.unmapped.items()):
        print(printable(f"  {len(names)} x {kind}, such as {names[0]}: {reason}"))
    if not imported.cases:
        raise UsageError(f"no layer of {model} gives a case, so {output} is not written")
    added = save_cases(output, [case.id for case in imported.cases])
    counts = Counter(case.op.name for case in imported.cases)
    by_op = ", ".join(f"{count} {op}" for op, count in counts.most_common())
    cases = counted(len(imported.cases), "distinct case")
    print(f"{counted(imported.mapped_layers, 'layer')} gave {cases}: {by_op}")
    print(f"added {added} to {output}; check them with: kernelproof check --dataset {output}")


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not (name.strip() and size.strip().isdecimal() and 0 < int(size) < 2**63):
        raise UsageError(f"--dim takes a name and a positive size, as in batch=1, not {text!r}")
    return name.strip(), int(size)


def _layers(model: Path, sizes: dict[str, int]) -> Iterable["Layer"]:
    if not model.is_file():
        raise UsageError(f"there is no file {model}")
    if model.stat().st_size < 1024 and b"git-lfs" in model.read_bytes():
        raise UsageError(f"{model} is a Git LFS pointer; fetch the model with: git lfs pull")
    if model.suffix.lower() == ".pt2":
        from kernelproof.fixtures.models.torch_layers import torch_layers

        return torch_layers(model, sizes)
    if model.suffix.lower() != ".onnx":
        raise UsageError(f"{model} is neither an .onnx file nor a .pt2 from torch.export.save")
    try:
        from kernelproof.fixtures.models.onnx_layers import onnx_layers
    except ModuleNotFoundError as error:
        raise UsageError(f"{error}; install it with: pip install 'kernelproof[onnx]'") from None
    return onnx_layers(model, sizes)
