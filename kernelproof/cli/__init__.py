"""The command line. Each module here defines the function of one command, under its own name.

Commands import what they need only when they run, so that `--help` answers at once.
"""

import argparse
import contextlib
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from kernelproof.device_impl.runtime.users_modules import distrust_old_bytecode
from kernelproof.errors import UsageError
from kernelproof.validation.session.gc_tuning import collect_rarely
from kernelproof.validation.session.options import Options

_FIRST = ("check", "replay", "new", "devices")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print("kernelproof", metadata.version("kernelproof"))
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


def _before_any_command(version: Annotated[bool, _VERSION] = False) -> None:
    """typer takes the options that belong to no command from this signature."""


def application() -> typer.Typer:
    app = typer.Typer(
        help="Checks ML compute kernels against a numpy reference and a torch oracle.",
        callback=_before_any_command,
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
    except SystemExit as ending:
        # typer has refused the arguments, since a command's own refusal is a UsageError.
        if ending.code == 2 and sys.argv[1:2] == ["check"] and "--resume" not in sys.argv:
            _record_refusal(sys.argv[2:])
        raise


def _record_refusal(arguments: list[str]) -> None:
    """A nightly job with a wrong flag must not leave last night's report in view."""
    from kernelproof.validation.report.recorder import Recorder

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--report", "--history"):
        parser.add_argument(flag, nargs="?")
    options = Options.from_values(vars(parser.parse_known_args(arguments)[0]))
    with contextlib.suppress(UsageError), Recorder(options) as recorder:
        recorder.finish(["its command line was refused"])
