"""Which lines of which files a launch can run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

import attrs

from kernelproof.device_impl.runtime.launch import Program
from kernelproof.validation.mutation.preprocessing import Expansion, Origin, expansion_of
from kernelproof.validation.mutation.tokens import Token, closing, outermost, tokens_of

Place: TypeAlias = tuple[Origin, int]


class EntryPoint(NamedTuple):
    """A function of a program that an adapter launches."""

    target: str
    program: Program
    name: str


@attrs.frozen
class Reach:
    files: Mapping[Origin, str]
    lines: Set[Place]
    """The lines that are compiled, less those of functions that the entry point never calls."""


class _Function(NamedTuple):
    name: str
    mentions: set[str]
    lines: set[Place]


@cache
def identity(origin: Origin) -> Origin:
    """The same value for all paths that lead to one file."""
    return origin.resolve() if isinstance(origin, Path) else origin


def reaches(target: str, program: Program, names: Collection[str]) -> dict[EntryPoint, Reach]:
    expansion = expansion_of(target, program)
    compiled = set(_compiled_lines(expansion))
    # C++ calls functions without naming them.
    functions, elsewhere = ([], set[str]()) if expansion.is_cpp else _functions(expansion)
    found = {}
    for name in names:
        called = _called(functions, {name, *elsewhere})
        unused = {line for f in functions if f.name not in called for line in f.lines}
        used = {line for f in functions if f.name in called for line in f.lines}
        found[EntryPoint(target, program, name)] = Reach(
            expansion.files, compiled - (unused - used)
        )
    return found


def _compiled_lines(expansion: Expansion) -> Iterator[Place]:
    """A macro's arguments move to its first line, so a branch counts whole if any of it is left."""
    left = {(origin, token.line) for origin, token in expansion.tokens}
    for origin, text in expansion.files.items():
        for branch in _branches(text):
            if any((origin, line) in left for line in branch):
                yield from ((identity(origin), line) for line in branch)


@cache
def _branches(text: str) -> list[range]:
    borders = {t.line for t in tokens_of(text) if t.directive.startswith(("if", "el", "endif"))}
    return [range(a + 1, b) for a, b in pairwise([0, *sorted(borders), text.count("\n") + 2])]


@cache
def _macro_lines(text: str) -> set[int]:
    return {token.line for token in tokens_of(text) if token.directive}


def _functions(expansion: Expansion) -> tuple[list[_Function], set[str]]:
    """The functions that are defined, and the names that occur outside them."""
    code = [(origin, token) for origin, token in expansion.tokens if not token.directive]
    tokens = [token for _, token in code]
    functions, elsewhere, start = [], set(), 0
    for index in outermost(tokens, 0):
        if tokens[index].text == ";":
            elsewhere |= {token.text for token in tokens[start:index]}
            start = index + 1
        elif tokens[index].text == "{" and (name := _name_in(tokens[start:index])):
            end = closing(tokens, index)
            origin = code[end][0]
            lines = set(range(tokens[index].line, tokens[end].line + 1))
            lines |= {token.line for o, token in code[start:index] if o == origin}
            lines -= _macro_lines(expansion.files[origin])  # a macro outlives the function
            mentions = {token.text for token in tokens[start:end]}
            functions.append(_Function(name, mentions, {(identity(origin), n) for n in lines}))
            start = end + 1
    return functions, elsewhere


def _name_in(head: list[Token]) -> str | None:
    """The name, if these tokens begin a function's definition."""
    outer = [head[index].text for index in outermost(head, 0)]
    names = [name for name, after in pairwise(outer) if after == "(" and name != "__attribute__"]
    return names[-1] if names and outer[-1] == "(" and "=" not in outer else None


def _called(functions: list[_Function], roots: set[str]) -> set[str]:
    mentions: dict[str, set[str]] = defaultdict(set)
    for function in functions:
        mentions[function.name] |= function.mentions
    called: set[str] = set()
    while roots:
        called |= roots
        roots = {name for caller in roots for name in mentions[caller]} - called
    return called
