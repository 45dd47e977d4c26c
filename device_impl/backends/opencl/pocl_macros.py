"""Lets a macro that has the name of a built-in function call that function on PoCL.

PoCL renames each built-in function by a macro, as in `#define fma _cl_fma`. A program's own
`#define fma(a, b, c) fma(a, b, c)` replaces that macro, and so calls a function that PoCL lacks.
"""

import re

_DEFINE = re.compile(r"(#[ \t]*define[ \t]+(\w+)(\([^)]*\))?)((?:\\\r?\n|.)*)")
# Strings, comments and operands of # and ## are not expanded, so they match outside the group.
_WORD = re.compile(r'"[^"]*"|//.*|/\*.*?\*/|#\s*\w+|\w+\s*(?=##)|(\w+)')
_ALIAS = """#pragma clang diagnostic ignored "-Wmacro-redefined"
#ifdef {0}
#define KP_BUILT_IN_{0} _cl_{0}
#else
#define KP_BUILT_IN_{0} {0}
#endif
"""


def self_referring(text: str) -> list[str]:
    """The names of the macros that have their own name in their body."""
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
