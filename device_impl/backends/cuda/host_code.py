"""Leaves out the host code of a source, such as launchers and `main`, which NVRTC cannot compile.

Only a declaration that launches a kernel or has an error is left out, and never device code.
"""

import re
from collections.abc import Iterable, Iterator

# Comments, preprocessor lines and literals may hold braces that do not count.
_NO_CODE = re.compile(
    r"//.*|/\*[\s\S]*?\*/"
    r"|(?P<directive>^[ \t]*#(?:.*\\\r?\n)*.*)"
    r"""|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'""",
    re.MULTILINE,
)
LAUNCH = re.compile(r"<<<[^;]*>>>\s*\(")
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\r?\n)*.*)", re.MULTILINE)
_WORD = re.compile(r"\w+")
_SCOPE = re.compile(r"\bnamespace\b[\w\s:]*$|\bextern\s*$")
_CLASS = re.compile(r"\b(struct|class|union|enum)\b[^()]*$")
_FUNCTION = re.compile(r"\)[\w\s&*:<>,-]*$")
_INITIALIZER = re.compile(r"\s*[{,]")  # follows the braces in `Point(): x{0} {}`
_MACRO_CALL = re.compile(r"\s*[A-Z][A-Z_0-9]*\(")
_NEW_LINE = re.compile(r"\s*\n\s*[\w}]")
# Without one of these the device code might still compile, and mean something else.
_INDISPENSABLE = re.compile(r"\b(static_assert|constexpr)\b|\b(struct|class)\s+[\w:]+\s*<")


def device_words(texts: Iterable[str]) -> set[str]:
    """The qualifiers of device code, and the macros in these texts that stand for one."""
    macros = [(name, set(_WORD.findall(body))) for t in texts for name, body in _MACRO.findall(t)]
    words = {"__global__", "__device__", "__constant__", "__shared__"}
    while more := {name for name, body in macros if body & words} - words:
        words |= more
    return words


def host_declarations(text: str, words: set[str]) -> Iterator[tuple[slice, range]]:
    """Those that can be left out, with their lines. `words` mark device code."""
    code = _NO_CODE.sub(lambda match: _blank(match[0]), text)
    for start, end in _host_declarations(code, 0, len(code), words):
        first = code.count("\n", 0, start) + 1
        yield slice(start, end), range(first, first + code.count("\n", start, end) + 1)


def blanked(text: str, part: slice) -> str:
    """Preprocessor lines stay, and all lines keep their numbers."""
    blank = list(_blank(text[part]))
    for match in _NO_CODE.finditer(text, part.start, part.stop):
        if match["directive"]:
            blank[match.start() - part.start : match.end() - part.start] = match[0]
    return text[: part.start] + "".join(blank) + text[part.stop :]


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _host_declarations(
    code: str, low: int, high: int, words: set[str], in_class: bool = False
) -> Iterator[tuple[int, int]]:
    for start, brace, end in _declarations(code, low, high):
        head = code[start:brace]
        for_device = not words.isdisjoint(_WORD.findall(code[start:end]))
        if brace < end and (_SCOPE.search(head) or (for_device and _CLASS.search(head))):
            closing = code.rindex("}", brace, end)
            yield from _host_declarations(code, brace + 1, closing, words, not _SCOPE.search(head))
        elif in_class and not _FUNCTION.search(head):
            continue  # a class must keep its layout
        elif not for_device and not _INDISPENSABLE.search(head):
            yield start, end


def _declarations(code: str, low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Where each starts, where its body or else its end is, and where it ends."""
    start, brace, depth = low, None, 0
    for match in re.compile(r"[(){};]").finditer(code, low, high):
        mark = match[0]
        if mark == "{" and depth == 0 and brace is None:
            brace = match.start()
        depth += (mark in "({") - (mark in ")}")
        if depth == 0 and _ends(code, start, brace, match.end()):
            start += len(code[start : match.end()]) - len(code[start : match.end()].lstrip())
            yield start, match.end() if brace is None else brace, match.end()
            start, brace = match.end(), None


def _ends(code: str, start: int, brace: int | None, end: int) -> bool:
    """Whether a declaration ends with this bracket or semicolon, which lies outside all others."""
    if code[end - 1] == ")":  # a macro that defines a function needs no semicolon
        return bool(_MACRO_CALL.match(code, start) and _NEW_LINE.match(code, end))
    if code[end - 1] == "}" and not _INITIALIZER.match(code, end):
        head = code[start:brace]
        return bool(_SCOPE.search(head) or (_FUNCTION.search(head) and not _CLASS.search(head)))
    return code[end - 1] == ";"
