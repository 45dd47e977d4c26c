"""What a run is asked to do. The command line, pytest and `check` all fill this in.

Every pytest run in the user's environment imports this module, so it imports nothing heavy.
"""

import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from typing import Any

from kernelproof.errors import UsageError

TIERS = ("smoke", "precommit", "nightly", "huge")


def _option(default: Any, kind: type, metavar: str, text: str) -> Any:
    """An option whose default is a tuple may be repeated."""
    return field(default=default, metadata={"type": kind, "metavar": metavar, "help": text})


@dataclass(frozen=True, kw_only=True)
class Options:
    file: tuple[str, ...] = _option((), str, "FILE.py", "A file that declares kernels.")
    tier: str = _option("precommit", str, "TIER", f"Which cases: {', '.join(TIERS)}.")
    op: tuple[str, ...] = _option((), str, "OP", "Only this op.")
    backend: tuple[str, ...] = _option((), str, "B", "Only this BACKEND[:DEVICE]; it must exist.")
    kernel: tuple[str, ...] = _option((), str, "GLOB", "Only kernels with such a name.")
    dataset: tuple[str, ...] = _option((), str, "PATH", "A file or folder that replaces the cases.")
    fuzz: float | None = _option(None, float, "SECONDS", "Search at random instead, for so long.")
    sanitize: bool = _option(False, bool, "", "Also run a sample under the device's own checker.")
    budget: float | None = _option(None, float, "SECONDS", "Stop after so long; best cases first.")
    config: tuple[str, ...] = _option((), str, "NAME", "Only this autotune configuration.")
    seed: int | None = _option(None, int, "N", "Of the values. Default: 0; for nightly a new one.")
    timeout: float = _option(30.0, float, "S", "The deadline of one launch or run.")
    known_failures: str | None = _option(None, str, "FILE", "A TOML file of accepted failures.")
    fail_on: tuple[str, ...] = _option((), str, "OUTCOMES", "Also fail on these that did not run.")
    save: str | None = _option(None, str, "FILE.toml", "Add the shrunk failures to this dataset.")
    report: str | None = _option(None, str, "DIR", "Write the results and the report here.")
    history: str | None = _option(None, str, "DIR", "Keep the run here and compare with the last.")
    baseline: tuple[str, ...] = _option((), str, "DIR", "Compare with this stored run.")
    resume: bool = _option(False, bool, "", "Finish the run in the report or history folder.")
    shard: str | None = _option(None, str, "I/N", "Run only the Ith of N parts of the checks.")
    max_case_bytes: int = _option(2**31, int, "N", "The size limit of a case from a dataset.")
    max_cases: int = _option(200_000, int, "N", "The most cases that datasets may hold.")

    @staticmethod
    def from_values(values: Mapping[str, Any]) -> "Options":
        """From parsed arguments or stored JSON. Other names are passed over, and None is unset."""
        given: dict[str, Any] = {}
        for option in fields(Options):
            if (value := values.get(option.name)) is None:
                continue
            kind = option.metadata["type"]
            try:
                repeated = isinstance(option.default, tuple)
                given[option.name] = tuple(map(kind, value)) if repeated else kind(value)
            except ValueError:
                number = "a whole number" if kind is int else "a number"
                raise UsageError(f"{option.name} must be {number}, not {value!r}") from None
        return Options(**given)

    @property
    def source_of_cases(self) -> str:
        return "random search" if self.fuzz else "dataset" if self.dataset else self.tier

    def seeded(self) -> "Options":
        """Only nightly runs and random searches meet new values unasked."""
        if self.seed is not None:
            return self
        return replace(
            self, seed=secrets.randbelow(10**6) if self.tier == "nightly" or self.fuzz else 0
        )

    def part(self) -> tuple[int, int]:
        """The shard's number and the number of shards."""
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", self.shard or "1/1")
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"shard is I/N with I from 1 to N, as in 2/4, not {self.shard!r}")
        return int(match[1]), int(match[2])


def listed(values: tuple[str, ...]) -> list[str]:
    """The entries of an option that is repeated or holds commas."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def is_named(name: str, patterns: Iterable[str]) -> bool:
    """By a glob, or to the letter, since a name may hold brackets."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
