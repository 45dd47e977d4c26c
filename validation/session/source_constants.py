"""The whole numbers in a program's sources, in its own headers and in its defines."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from kernelproof.device_impl.runtime.branches import SHORT_LIMITS
from kernelproof.device_impl.runtime.launch import Program, Source, source_text
from kernelproof.validation.mutation.tokens import tokens_of

_BINARY = re.compile(r"\.(so(\.\d+)*|[oa])$")
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)
_NAMED = re.compile(r"define (\w+) (\d+) ;|(?:const|constexpr|enum)\b[^;()]*? (\w+) = (\d+) [;,}]")
_CAST = re.compile(r"\( (?:(?:unsigned|int|long|\w+_t|uint|ulong) )+\) ")
# In the order in which they bind.
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "*": operator.mul,
    "/": lambda a, b: a // max(b, 1),
    "+": operator.add,
    "-": lambda a, b: abs(a - b),
    "<<": lambda a, b: a << min(b, 64),
    ">>": operator.rshift,
}
_NARROW = re.compile(r"\b(?:u?int16(?:_t)?|u?short)\b")
_ROUNDS = 5  # of names that stand for expressions of other names


def constants_of(programs: Iterable[Program]) -> set[int]:
    """They only suggest sizes, so one too many does no harm, and all branches of an #if count."""
    texts = {
        "\n".join([*(f"#define {name} {body}" for name, body in p.defines), *_texts(p)])
        for p in programs
    }
    limits = [SHORT_LIMITS for text in texts if _NARROW.search(text)]
    return set[int]().union(*map(_numbers, texts), *limits)


def _texts(program: Program) -> Iterator[str]:
    sources = [source for source in program.sources if not _BINARY.search(source.name)]
    for source in sources:  # which grows by the headers
        yield (text := source_text(source))
        beside = [] if isinstance(source, Source) else [source.parent]
        for name in _INCLUDE.findall(text):
            paths = (Path(folder, name).resolve() for folder in (*beside, *program.includes))
            header = next(filter(Path.is_file, paths), None)
            sources += [header] if header and header not in sources else []


def _numbers(source: str) -> set[int]:
    text, found = _CAST.sub("", " ".join(_words(source)) + " ;"), set[int]()
    for _ in range(_ROUNDS):
        found.update(map(int, re.findall(r"(?<= )\d{1,12}(?= )", text)))
        text = re.sub(r"\( (\d+) \)", r"\1", text)
        for sign, function in _OPERATORS.items():
            pattern = rf"(?<= )(\d{{1,12}}) {re.escape(sign)} (\d{{1,12}})(?= )"
            text = re.sub(pattern, partial(_folded, function), text)
        names = {a or c: b or d for a, b, c, d in _NAMED.findall(text)}
        text = " ".join(names.get(word, word) for word in text.split())
    return found


def _folded(function: Callable[[int, int], int], match: re.Match[str]) -> str:
    return str(function(int(match[1]), int(match[2])))


def _words(source: str) -> Iterator[str]:
    """Tokens, with integers in decimal and a semicolon on either side of each directive."""
    directive = ""
    for token in tokens_of(source):
        if token.directive != directive or token.text == token.directive:
            yield ";"
        directive, word = token.directive, token.text
        if token.kind == "number":
            with suppress(ValueError):
                word = str(int(word.replace("'", "").rstrip("uUlLzZ"), 0))
        yield "text" if token.kind == "string" else word
