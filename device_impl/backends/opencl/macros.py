"""Lets a macro that has the name of a built-in function still call that function.

Drivers define some built-in functions as macros, and PoCL all, as in `#define fma _cl_fma`. A
program's own `#define fma(a, b, c) fma(a, b, c)` replaces that, so its call finds no function.
"""

import re

_DEFINE = re.compile(r"(#[ \t]*define[ \t]+(\w+)(\([^)]*\))?)((?:\\\r?\n|.)*)")
# Strings, comments and operands of # and ## are not expanded, so they match outside the group.
_WORD = re.compile(r'"[^"]*"|//.*|/\*.*?\*/|#\s*\w+|\w+\s*(?=##)|(\w+)')
_IDENTITY = re.compile(r"#[ \t]*define[ \t]+(\w+)[ \t]+\1[ \t]*(?=\r?$)", re.M)
_ALIAS = """#pragma clang diagnostic ignored "-Wmacro-redefined"
#ifdef {0}
#define KP_BUILT_IN_{0} _cl_{0}
#else
#define KP_BUILT_IN_{0} {0}
#endif
"""


def idle(text: str) -> set[str]:
    """The macros that stand for themselves and that nothing asks about. They can be left out."""
    conditions = " ".join(re.findall(r"#[ \t]*(?:el)?if(?:\\\r?\n|.)*", text))
    return set(_IDENTITY.findall(text)) - set(re.findall(r"\w+", conditions))


def without(names: set[str], text: str) -> str:
    return _IDENTITY.sub(lambda define: "" if define[1] in names else define[0], text)


def self_referring(text: str) -> list[str]:
    """The names of the macros that have their own name in their body. PoCL needs an alias."""
    return sorted({d[2] for d in _DEFINE.finditer(text) if _with_alias(d) != d[0]})


def prelude(names: list[str]) -> str:
    return "".join(map(_ALIAS.format, names))


def repaired(text: str, names: list[str]) -> str:
    return _DEFINE.sub(_with_alias, text) if names else text


def _with_alias(define: re.Match[str]) -> str:
    head, name, parameters, body = define.groups("")
    if name not in body or name in _WORD.findall(parameters):
        return define[0]
    return head + _WORD.sub(
        lambda word: f"KP_BUILT_IN_{name}" if word[1] == name else word[0], body
    )
