"""The tokens of C, C++ and OpenCL C source."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<skipped> /\*.*?\*/ | //(?:\\\r?\n|[^\n])* | \\\r?\n | [^\S\n]+ | \ufeff )
      | (?P<newline> \n )
      | (?P<string> "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
      | (?P<number> \.?\d(?:[eEpP][+-]|[\w.'])* )
      | (?P<name> \w+ )
      | (?P<sign> <<= | >>= | -> | \+\+ | -- | << | >> | && | \|\| | \#\# | [-+*/%&|^<>=!]= | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    text: str
    kind: str
    start: int
    line: int
    directive: str
    """The name of the preprocessor directive that holds it, if one does."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens_of(text: str, line: int = 1) -> Iterator[Token]:
    """A directive's `#` is left out, so its name comes first."""
    directive, starts_line = "", True
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        if kind == "newline":
            directive, starts_line = "", True
        elif kind != "skipped":
            if starts_line and match[0] == "#":
                directive = "#"
            else:
                directive = match[0] if directive == "#" else directive
                yield Token(match[0], kind, match.start(), line, directive)
            starts_line = False
        line += match[0].count("\n")


def outermost(tokens: Sequence[Token], start: int) -> Iterator[int]:
    """The places from `start` on that no later bracket encloses, up to the one that closes them."""
    depth = 0
    for index in range(start, len(tokens)):
        if not depth:
            yield index
        depth += _NESTING.get(tokens[index].text, 0)
        if depth < 0:
            return


def closing(tokens: Sequence[Token], opening: int) -> int:
    return max(outermost(tokens, opening + 1), default=opening)
