"""What an export holds: `manifest.json`, and the same as `manifest.txt` for programs in C."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelproof.case import Case
from kernelproof.errors import UsageError
from kernelproof.notation import format_number, format_value
from kernelproof.ops.activation import Activation
from kernelproof.ops.parameters import NO_PAD

FORMAT, VERSION = "kernelproof-export", 1
MANIFEST, PLAIN_MANIFEST = "manifest.json", "manifest.txt"


@attrs.frozen
class Exported:
    """One case of an export. Its files lie in the folder that is named by its number."""

    number: str
    case_id: str
    kernel: str | None
    """The declaration that the case was made for, if there was one."""
    checksums: Sequence[int]
    """The CRC-32 of each input file."""

    def input(self, index: int) -> str:
        return f"{self.number}/input{index}.bin"

    def initial(self, index: int) -> str:
        return f"{self.number}/initial{index}.bin"

    def output(self, index: int) -> str:
        return f"{self.number}/output{index}.bin"


def write_manifests(folder: Path, seed: int, cases: Sequence[tuple[Exported, Case]]) -> None:
    described = [_described(exported, case) for exported, case in cases]
    lines = [f"{FORMAT} {VERSION}", *(line for case in described for line in _plain(case))]
    (folder / PLAIN_MANIFEST).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    manifest = {"format": FORMAT, "version": VERSION, "byte_order": "little", "seed": seed}
    text = json.dumps(manifest | {"cases": described}, indent=1, default=str)
    (folder / MANIFEST).write_text(f"{text}\n", encoding="utf-8")


def read_manifest(folder: Path) -> tuple[int, list[Exported]]:
    """The seed and the cases."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
            found = f"{manifest['format']} version {manifest['version']}"
            raise UsageError(f"{path} is {found}, but this release reads version {VERSION}")
        return int(manifest["seed"]), [_exported(case) for case in manifest["cases"]]
    except UsageError:
        raise
    except OSError as error:
        hint = "give the folder that `kernelproof export` wrote"
        raise UsageError(f"cannot read {path}: {error.strerror}; {hint}") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or not from `kernelproof export`: {error!r}") from None


def _exported(case: Mapping[str, Any]) -> Exported:
    if not re.fullmatch(r"[0-9]+", case["number"]):
        raise ValueError(f"{case['number']} is not the number of a case")
    checksums = [int(tensor["crc32"]) for tensor in case["inputs"]]
    kernel = None if case["kernel"] is None else str(case["kernel"])
    return Exported(case["number"], str(case["id"]), kernel, checksums)


def _described(exported: Exported, case: Case) -> dict[str, Any]:
    pads = case.memory_pad or [NO_PAD] * len(case.tensors)
    tensors = [
        {"bytes": spec.nbytes, "dtype": spec.dtype.value, "shape": spec.shape, "memory_pad": pad}
        | {"scale": spec.scale, "zero_point": spec.zero_point, "channel_axis": spec.channel_axis}
        for spec, pad in zip(case.tensors, pads, strict=True)
    ]
    return {
        "number": exported.number,
        "id": case.id,
        "kernel": exported.kernel,
        "op": case.op.name,
        "parameters": {name: _parameter(getattr(case.op, name)) for name in case.op.parameters()},
        "in_place": case.in_place,
        "inputs": [
            {"file": exported.input(index), "crc32": checksum} | tensors[index]
            for index, checksum in enumerate(exported.checksums)
        ],
        "outputs": [
            {"file": exported.output(index), "initial": exported.initial(index)} | tensor
            for index, tensor in enumerate(tensors[len(case.inputs) :])
        ],
    }


def _parameter(value: Any) -> Any:
    return attrs.astuple(value) if isinstance(value, Activation) else value


def _plain(case: Mapping[str, Any]) -> Iterator[str]:
    yield f"case {case['number']} {case['op']}"
    yield from (f"{name} {_words(case[name])}" for name in ("kernel", "in_place"))
    yield from (f"parameter {name} {_words(value)}" for name, value in case["parameters"].items())
    for role in ("input", "output"):
        for tensor in case[f"{role}s"]:
            yield f"{role} {tensor['file']}"
            yield from (
                f"{n} {_words(value)}".rstrip() for n, value in tensor.items() if n != "file"
            )
    yield "end"


def _words(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(_words, value))
    if isinstance(value, float):
        return format_number(np.float32(value) if float(np.float32(value)) == value else value)
    return " ".join(format_value(int(value) if isinstance(value, bool) else value).split())
