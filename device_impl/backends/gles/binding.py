"""Matches an adapter's arguments to a shader's storage blocks, uniform blocks and uniforms."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from kernelproof.device_impl.backends.gles.interface import Interface
from kernelproof.device_impl.runtime.arguments import Parameter, converted
from kernelproof.device_impl.runtime.device import DeviceTensor, Struct
from kernelproof.device_impl.runtime.faults import AdapterError

Storage: TypeAlias = DeviceTensor | Struct | None


class Arguments(NamedTuple):
    storage: dict[int, Storage]
    """By binding."""
    uniform_blocks: list[Struct]
    uniforms: list[Any]


def match_arguments(name: str, interface: Interface, args: Sequence[Any]) -> Arguments:
    """Each kind of argument keeps its own order. The last structs fill the uniform blocks."""
    structs = [i for i, arg in enumerate(args) if isinstance(arg, Struct)]
    filling = structs[max(0, len(structs) - len(interface.uniform_blocks)) :]
    values = [i for i, arg in enumerate(args) if not isinstance(arg, Storage)]
    buffers = [i for i in range(len(args)) if i not in filling and i not in values]
    kinds = (
        (buffers, [_pointer(blocks[0].label) for blocks in interface.storage.values()]),
        (filling, [_pointer(block.label) for block in interface.uniform_blocks]),
        (values, [uniform.parameter for uniform in interface.uniforms]),
    )
    if any(len(positions) != len(taken) for positions, taken in kinds):
        storage, blocks, uniforms = (_counted(taken) for _, taken in kinds)
        raise AdapterError(
            f"{name} has storage blocks: {storage}; uniform blocks: {blocks}; "
            f"uniforms: {uniforms}. The adapter passes "
            f"{len(args) - len(structs) - len(values)} tensor(s), "
            f"{len(structs)} struct(s) and {len(values)} number(s) or tuple(s)"
        )
    parameters = {i: p for positions, taken in kinds for i, p in zip(positions, taken, strict=True)}
    typed = converted(name, [parameters[i] for i in range(len(args))], args)
    return Arguments(
        {binding: typed[i] for binding, i in zip(interface.storage, buffers, strict=True)},
        [typed[i] for i in filling],
        [typed[i] for i in values],
    )


def _pointer(name: str) -> Parameter:
    return Parameter(name, "", "pointer")


def _counted(parameters: Sequence[Parameter]) -> str:
    return f"{len(parameters)} ({', '.join(map(str, parameters))})" if parameters else "0"
