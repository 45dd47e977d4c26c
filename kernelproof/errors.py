"""The errors that users see."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad input: a file, a flag or a declaration. The command line exits with status 2."""


class InvalidConfiguration(UsageError):
    """An op's parameters or tensors have no meaning. The message names the rule and the values."""


class Unsupported(Exception):
    """The configuration has a meaning, but the kernel or backend does not take it."""


class MissingFeature(Unsupported):
    """The kernel needs something that this device lacks. The message names a device that has it."""


class Unavailable(Exception):
    """The backend cannot run on this machine. The message says how to get it."""


class MissingCompiler(Unavailable):
    """The device is there but its compiler is not. Unlike missing hardware, this fails a run."""


class CacheError(UsageError):
    """The build cache cannot be used. No kernel is at fault, so the run stops."""


class NotPortable(UsageError):
    """A worker cannot be given the kernel's code as the user has it."""


class KernelFailure(Exception):
    """A kernel given to `run` crashed, hung, did not build or broke a memory fence."""


def require(condition: object, rule: str, **values: object) -> None:
    """Raise `InvalidConfiguration`, naming the rule and the values, unless the condition holds."""
    if not condition:
        shown = ", ".join(f"{name}={value}" for name, value in values.items())
        raise InvalidConfiguration(f"{rule} ({shown})" if shown else rule)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that is not known, with the nearest one that is."""
    spellings = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.5)
    hint = f"did you mean '{spellings[nearest[0]]}'? " if nearest else ""
    return f"unknown {what} {name!r}; {hint}(known: {', '.join(spellings.values())})"
