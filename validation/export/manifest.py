"""What an export holds: `manifest.json`, and the same as `manifest.txt` for programs in C."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelproof.activation import Activation
from kernelproof.case import Case
from kernelproof.errors import UsageError
from kernelproof.notation import format_number, format_value
from kernelproof.validation.report import forms
from kernelproof.validation.report.forms import COUNT, INTEGER, TEXT, Form, Rule

FORMAT, VERSION = "kernelproof-export", 1
MANIFEST, PLAIN_MANIFEST = "manifest.json", "manifest.txt"

_CRC = Rule("a CRC-32", lambda value: COUNT.holds(value) and value < 2**32)
# A case's number names a folder, which must lie in the export.
_NUMBER = Rule("digits", lambda text: TEXT.holds(text) and re.fullmatch("[0-9]{1,18}", text))
_CASE: Form = {
    "number": _NUMBER,
    "id": TEXT,
    "kernel": TEXT.or_null(),
    "op": TEXT,
    "parameters": {},
    "inputs": [{"crc32": _CRC}],
    "outputs": [{}],
}
_MANIFEST: Form = {
    "version": COUNT,
    "byte_order": Rule("little", lambda value: value == "little"),
    "seed": INTEGER,
    "cases": [_CASE],
}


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
    hint = "; give the folder that `kernelproof export` wrote"
    with forms.json_file(folder / MANIFEST, hint) as manifest:
        if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
            found = f"{manifest['format']} version {manifest['version']!r}"
            raise ValueError(f"it is {found}, but this release reads version {VERSION}")
        forms.require_form(manifest, _MANIFEST)
        numbers = [int(case["number"]) for case in manifest["cases"]]
        if not numbers or len(set(numbers)) < len(numbers):
            raise ValueError("two cases have one number" if numbers else "it has no case")
        return manifest["seed"], [_exported(case) for case in manifest["cases"]]


def _exported(case: Mapping[str, Any]) -> Exported:
    checksums = [tensor["crc32"] for tensor in case["inputs"]]
    exported = Exported(case["number"], case["id"], case["kernel"], checksums)
    # The device runs the described case and `verify` judges the id's, so the two must agree.
    if name := next(_differences(case, exported), None):
        raise ValueError(f"case {exported.number}: its {name} and its id disagree")
    return exported


def _differences(stored: Mapping[str, Any], exported: Exported) -> Iterator[str]:
    """Only in fields that both have, since a later release may describe more."""
    try:
        case = Case.parse(exported.case_id)
    except UsageError:
        return  # `verify` reports an id that is still unknown once the user's files are loaded
    if (len(stored["inputs"]), len(stored["outputs"])) != (len(case.inputs), len(case.outputs)):
        yield "number of tensors"
    meant = json.loads(json.dumps(_described(exported, case), default=str))
    yield from (name for name in ("op", "in_place") if stored[name] != meant[name])
    ones, others = ([c["parameters"], *c["inputs"], *c["outputs"]] for c in (stored, meant))
    for one, other in zip(ones, others, strict=True):
        yield from (name for name in other if one.get(name, other[name]) != other[name])


def _described(exported: Exported, case: Case) -> dict[str, Any]:
    tensors = [
        {"bytes": spec.nbytes, "dtype": spec.dtype.value, "shape": spec.shape, "memory_pad": v.pad}
        | {"scale": spec.scale, "zero_point": spec.zero_point, "channel_axis": spec.channel_axis}
        for spec, v in zip(case.tensors, case.views, strict=True)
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
