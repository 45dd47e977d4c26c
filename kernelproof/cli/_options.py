"""Command-line forms of the options that several commands share."""

import dataclasses
from typing import Annotated, Any

import typer

from kernelproof.validation.session.options import Options

_FIELDS = {field.name: field for field in dataclasses.fields(Options)}


def option(name: str) -> Any:
    """The flag for a field of `Options`, with the help that pytest shows for it too."""
    about = _FIELDS[name].metadata
    return typer.Option(f"--{name.replace('_', '-')}", metavar=about["metavar"], help=about["help"])


Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE.py]...", help="Files that declare kernels; else the built-in ones."
    ),
]
Tier = Annotated[str, option("tier")]
Ops = Annotated[list[str] | None, option("op")]
Backends = Annotated[list[str] | None, option("backend")]
Kernels = Annotated[list[str] | None, option("kernel")]
Datasets = Annotated[list[str] | None, option("dataset")]
Configs = Annotated[list[str] | None, option("config")]
Seed = Annotated[int | None, option("seed")]
Timeout = Annotated[float, option("timeout")]
