"""The command line. Each module here defines the function of one command, under its own name.

Commands import what they need only when they run, so that `--help` answers at once.
"""

import importlib
import pkgutil
import sys

import typer

from kernelproof.device_impl.runtime.users_modules import distrust_old_bytecode
from kernelproof.errors import UsageError
from kernelproof.validation.session.gc_tuning import collect_rarely

_FIRST = ("check", "replay", "new", "devices")


def application() -> typer.Typer:
    app = typer.Typer(
        help="Checks ML compute kernels against a numpy reference and a torch oracle.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    names = [m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_")]
    for name in dict.fromkeys([*(name for name in _FIRST if name in names), *names]):
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        app.command(name.removesuffix("_"))(command)
    return app


def main() -> None:
    collect_rarely()
    distrust_old_bytecode()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        application()(prog_name="kernelproof")
    except UsageError as error:
        print(f"kernelproof: {error}", file=sys.stderr)
        sys.exit(2)
