import shlex
from pathlib import Path
from typing import Annotated

import typer

from kernelproof.errors import UsageError


def new(
    op: Annotated[
        str,
        typer.Argument(
            metavar="OP",
            help="A built-in op, such as pooling; or matches, for a torch function.",
        ),
    ],
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="B",
            help="opencl (default), cuda, simd, gles, numpy or torch; BACKEND[:DEVICE].",
        ),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help="A type with a starter of its own, such as F8E4M3."),
    ] = None,
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")
    ] = Path(),
) -> None:
    """Write a working kernel and its adapter to start from."""
    from kernelproof.validation.starters import starter_files

    files = {folder / name: text for name, text in starter_files(op, backend, dtype).items()}
    if existing := [str(path) for path in files if path.exists()]:
        raise UsageError(f"{' and '.join(existing)} would be overwritten; choose a folder with -o")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    print(f"check it with: kernelproof check {shlex.quote(str(next(iter(files))))}")
