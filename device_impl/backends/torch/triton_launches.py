"""Tells the worker of Triton's builds and launches, and lets a check choose for its autotuner."""

import copy
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import Any

import torch

from kernelproof.device_impl.runtime import builds, configurations, progress
from kernelproof.errors import MissingFeature

_SPECIAL_MULTIPLE = 16  # Triton builds anew for numbers and addresses that are multiples of this
_IMPLIED = {"num_ctas": 1}
_winners: dict[tuple[Any, str], dict[Any, Any]] = defaultdict(dict)
"""For each autotuner and configuration, the cache that it would have if that one always won."""
_dry_configuration = ""


def watch(compiled: bool) -> None:
    """Call this once Triton is imported. `compiled` is false where launches are interpreted."""
    if not (triton := sys.modules.get("triton")):
        return
    function, tuner = triton.runtime.JITFunction, triton.runtime.Autotuner
    function.run = partialmethod(_launch, function.run, compiled)
    tuner.run = partialmethod(_tune, tuner.run)
    compile = triton.compiler.compile

    def timed_compile(source: Any, *args: Any, **kwargs: Any) -> Any:
        with progress.building(getattr(source, "name", "a Triton kernel")):
            return compile(source, *args, **kwargs)

    triton.compiler.compile = timed_compile


def _launch(function: Any, run: Any, compiled: bool, /, *args: Any, **kwargs: Any) -> Any:
    if builds.needs is not None:
        return builds.note(_build_of(function, args, kwargs), _dry_configuration)
    if builds.tracer and compiled:
        return None
    progress.note_launch()
    return run(function, *args, **kwargs)


def _build_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> builds.Build:
    """By Triton's rules. A mistake here would cost or spare a build, and change no verdict."""
    parameters = {parameter.name: parameter for parameter in function.params}
    traits = {("source", function.fn.__qualname__)}
    for name, value in {**dict(zip(parameters, args, strict=False)), **kwargs}.items():
        parameter = parameters.get(name)
        if parameter and not parameter.is_constexpr:
            traits.add((name, _specialized(value, not parameter.do_not_specialize)))
        elif name != "grid":
            traits.add((name, str(value)))
    return frozenset(traits)


def _specialized(value: Any, by_value: bool) -> str:
    if isinstance(value, torch.Tensor):
        aligned = by_value and value.data_ptr() % _SPECIAL_MULTIPLE == 0
        return f"{value.dtype}{', aligned' * aligned}"
    if isinstance(value, tuple):
        return str([_specialized(part, by_value) for part in value])
    if type(value) is int and by_value:
        return "1" if value == 1 else "multiple" if value % _SPECIAL_MULTIPLE == 0 else "int"
    return type(value).__name__


def _tune(tuner: Any, run: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(tuner.configs) < 2 or not configurations.are_dictated():
        return run(tuner, *args, **kwargs)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = tuner.prune_configs(kwargs)
    names = list(_names(tuner.base_fn.__name__, configs))
    index = configurations.choose(names)
    tuner.best_config = configs[index]
    if builds.needs is not None:
        return _note_all(tuner, dict(zip(names, configs, strict=True)), args, kwargs)
    try:
        return run(_won_by(tuner, names[index], len(configs) > 1), *args, **kwargs)
    except _passed_over() as error:
        lacks_room = isinstance(error, sys.modules["triton"].runtime.OutOfResources)
        if not (lacks_room or any(_builds(tuner, config, args, kwargs) for config in configs)):
            raise
        raise MissingFeature(str(error).strip().splitlines()[-1]) from None


def _names(kernel: str, configs: Sequence[Any]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for config in configs:
        settings = (f"{k}={v}" for k, v in config.all_kwargs().items() if _IMPLIED.get(k, ...) != v)
        seen[name := f"{kernel}[{','.join(settings)}]"] += 1
        yield name + f"#{seen[name]}" * (seen[name] > 1)


def _won_by(tuner: Any, name: str, has_rivals: bool) -> Any:
    """A copy of the autotuner, in which its `best_config` wins every timing.

    The timing still runs the kernel once on the real tensors. That spoils the first call's result
    where `restore_value` or `reset_to_zero` is missing, as it would for a user.
    """
    twin, first = copy.copy(tuner), iter([True])

    def time_once(call: Callable[[], object], **_how: object) -> list[float]:
        if next(first, False):
            call()
        return [0.0]

    twin.cache, twin.cache_results, twin.do_bench = _winners[tuner, name], False, time_once
    twin.prune_configs = lambda _kwargs: [tuner.best_config] * (1 + has_rivals)
    return twin


def _note_all(
    tuner: Any, configs: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    global _dry_configuration
    try:
        for name, config in configs.items():
            _dry_configuration = name
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())
    finally:
        _dry_configuration = ""


def _passed_over() -> tuple[type[Exception], ...]:
    """The errors for which the autotuner drops a configuration and goes on to the next."""
    triton = sys.modules["triton"]
    errors, refused = triton.runtime.errors, triton.compiler.errors.CompileTimeAssertionFailure
    return errors.OutOfResources, errors.PTXASError, refused


def _builds(tuner: Any, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        tuner.fn.run(*args, **{**kwargs, "warmup": True}, **config.all_kwargs())
    except _passed_over():
        return False
    return True
