"""In a worker: times a driver's builds, or in a dry run only notes which a case would need."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

from kernelproof.device_impl.runtime import progress
from kernelproof.device_impl.runtime.driver import BoundLaunch
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Launch, Program, Source

Build: TypeAlias = frozenset[tuple[str, str]]
"""What sets a build apart from others, as names with values: its source, defines and so on."""
Needs: TypeAlias = dict[str, set[Build]]
"""The builds of a run, by the configuration that needs them; those that all need are under ""."""

_MOST_DRY_LAUNCHES = 1000  # an adapter may be waiting for a result that now never comes

needs: Needs | None = None
"""None, unless this is a dry run."""
tracer: AbstractContextManager[None] | None = None
"""Set in a worker that only measures branches, where launches that report none can be left out."""
_noted = 0


def begin(dry: bool) -> None:
    global needs, _noted
    needs, _noted = {} if dry else None, 0


def note(build: Build, configuration: str = "") -> None:
    global _noted
    if needs is not None:
        needs.setdefault(configuration, set()).add(build)
        if (_noted := _noted + 1) > _MOST_DRY_LAUNCHES:
            raise AdapterError("too many launches for a dry run")


def watched(bind: Callable[[Launch], BoundLaunch]) -> Callable[[Launch], BoundLaunch]:
    """A stand-in for `Driver.bind`."""

    def watched_bind(launch: Launch) -> BoundLaunch:
        if needs is not None:
            note(_build_of(launch.program))
            return lambda: 0
        with progress.building(launch.entry):
            return bind(launch)

    return watched_bind


def _build_of(program: Program) -> Build:
    sources = (s.text if isinstance(s, Source) else str(s) for s in program.sources)
    return frozenset(
        [
            *(("source", source) for source in sources),
            *(("include", str(folder)) for folder in program.includes),
            *((f"-D{name}", body) for name, body in program.defines),
            *(option.partition("=")[::2] for option in program.options),
        ]
    )
