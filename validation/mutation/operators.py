"""The small faults that are put into source text."""

import re
from collections.abc import Iterator, Set
from itertools import pairwise
from typing import NamedTuple

from kernelproof.validation.mutation.tokens import Token, closing, outermost, tokens_of

_COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
# fmt: off
_BINARY = {
    "+": "-",   "-": "+",   "*": "+",   "/": "*",   "%": "/",   "<<": ">>", ">>": "<<",
    "&": "|",   "|": "&",   "^": "|",   "&&": "||", "||": "&&",
    "+=": "=",  "-=": "+=", "*=": "=",  "/=": "*=", "|=": "=",  "&=": "=",
}
_EXTREMES = (("min", "max"), ("fmin", "fmax"), ("fminf", "fmaxf"), ("vminq", "vmaxq"))
_LIMITS = (("least", "greatest"), ("least", "most"), ("minimum", "maximum"), ("lo", "hi"))
_AXES = (
    ("height", "width"), ("row", "column"), ("rows", "columns"), ("row", "col"), ("rows", "cols"),
    ("top", "left"), ("bottom", "right"), ("down", "across"), ("y", "x"), ("h", "w"),
    *((f"{prefix}y", f"{prefix}x") for prefix in "dikops"),
    *((f"{prefix}h", f"{prefix}w") for prefix in "dikops"),
)
_RENAMINGS = (
    ("saturation", r"^(convert_.*)_sat", r"\1"),
    ("saturation", r"^(_mm\d*_(?:add|sub))s_", r"\1_"),
    ("saturation", r"^(_mm\d*_cvt)u?s(epi\d+_)", r"\1\2"),
    ("saturation", r"^vq(add|sub|movn|neg|abs)", r"v\1"),
    ("rounding", r"_rt[epn]$", "_rtz"),
    ("rounding", r"^(?:rint|round|nearbyint|ceil|floor)(f?)$", r"trunc\1"),
    ("rounding", r"_TO_NEAREST_INT$", "_TO_ZERO"),
    ("rounding", r"^(_mm\d*_cvt)(p[sd]_ep[iu])", r"\1t\2"),
    ("rounding", r"^v(cvt|rnd)[na](q?_)", r"v\1\2"),
)
# fmt: on
_UNSATURATED = {
    ("add_sat", 2): "(({}) + ({}))",
    ("sub_sat", 2): "(({}) - ({}))",
    ("mad_sat", 3): "(({}) * ({}) + ({}))",
    ("clamp", 3): "({})",
    **{(name, 2): "({})" for pair in _EXTREMES for name in pair},
}
_KEYWORDS = ("return", "else", "case", "do", "sizeof")
_CONTROL = ("if", "for", "while", "switch")
_TYPE = re.compile(r"(u?(char|short|int|long)|float|double|half)\d*|void|const|\w+_t")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|[1-9]\d*|0)([uUlL]*)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class Edit(NamedTuple):
    kind: str
    start: int
    end: int
    replacement: str


def edits_of(text: str, names: Set[str]) -> Iterator[tuple[Token, Edit]]:
    """Each possible fault, with its first token. `names` are those that the program knows."""
    tokens = [token for token in tokens_of(text) if token.directive in ("", "define")]
    code = _Code(text, tokens, names)
    for index, token in enumerate(tokens):
        if index and tokens[index - 1].text != "define":
            yield from ((token, edit) for edit in dict.fromkeys(code.edits_at(index)))


class _Code:
    def __init__(self, text: str, tokens: list[Token], names: Set[str]) -> None:
        self._text, self._tokens, self._names = text, tokens, names
        self._guards = {
            closing(tokens, index + 1) + 1: token.text
            for index, token in enumerate(tokens)
            if token.text in _CONTROL and self._at(index + 1) == "("
        }

    def edits_at(self, index: int) -> Iterator[Edit]:
        token = self._tokens[index]
        if token.kind == "name":
            yield from self._unsaturated(index)
        yield from self._dropped_statement(index)
        replace = {"sign": self._signs, "number": self._numbers, "name": self._other_names}
        for kind, text in replace[token.kind](index) if token.kind in replace else ():
            yield Edit(kind, token.start, token.end, text)

    def _at(self, index: int) -> str:
        return self._tokens[index].text if index < len(self._tokens) else ""

    def _follows_operand(self, index: int) -> bool:
        before = self._tokens[index - 1]
        if before.text in _KEYWORDS or index in self._guards:
            return False
        return before.kind != "sign" or before.text in (")", "]")

    def _signs(self, index: int) -> Iterator[tuple[str, str]]:
        token = self._tokens[index]
        if token.text in _COMPARISONS:
            yield "comparison", _COMPARISONS[token.text]
        elif token.text in ("!", "~") or (token.text == "-" and not self._follows_operand(index)):
            yield "operator", ""
        elif token.text in _BINARY and self._follows_operand(index) and not self._is_pointer(index):
            yield "operator", _BINARY[token.text]

    def _is_pointer(self, index: int) -> bool:
        """A guess, which only saves the builds that would fail."""
        token = self._tokens[index]
        before, after = self._text[token.start - 1], self._text[token.end : token.end + 1]
        lopsided = before.isspace() != after.isspace()
        return token.text in "*&" and (lopsided or bool(_TYPE.fullmatch(self._at(index - 1))))

    def _numbers(self, index: int) -> Iterator[tuple[str, str]]:
        text = self._at(index)
        if integer := _INTEGER.fullmatch(text):
            value, spelt = int(integer[1], 0), hex if "x" in text.lower() else str
            for other in (value + 1, value - 1) if value else (1,):
                yield "off by one", f"{spelt(other)}{integer[2]}"
        else:
            yield "constant", f"({text} * 2)" if re.match(r"[0.x]*[1-9]", text) else f"({text} + 1)"

    def _other_names(self, index: int) -> Iterator[tuple[str, str]]:
        name, before = self._at(index), self._tokens[index - 1]
        if before.kind == "name" and before.text not in _KEYWORDS:  # it is being declared
            return
        for kind, pattern, replacement in _RENAMINGS:
            if re.search(pattern, name):
                yield kind, re.sub(pattern, replacement, name)
        yield from (("min for max", other) for other in _swapped(name, _EXTREMES))
        for kind, pairs in (("min for max", _LIMITS), ("height for width", _AXES)):
            yield from ((kind, other) for other in _swapped(name, pairs) if other in self._names)

    def _unsaturated(self, index: int) -> Iterator[Edit]:
        if self._at(index + 1) != "(" or self._follows_type(index):
            return
        marks = [i for i in outermost(self._tokens, index + 2) if self._at(i) in (",", ")")]
        ends = [self._tokens[i] for i in (index + 1, *marks)]
        arguments = [self._text[a.end : b.start].strip() for a, b in pairwise(ends)]
        if form := _UNSATURATED.get((self._at(index), len(arguments))):
            yield Edit(
                "saturation", self._tokens[index].start, ends[-1].end, form.format(*arguments)
            )

    def _follows_type(self, index: int) -> bool:
        return self._tokens[index - 1].kind == "name" and self._follows_operand(index)

    def _dropped_statement(self, index: int) -> Iterator[Edit]:
        first, guard = self._tokens[index], self._guards.get(index)
        if not (guard or self._at(index - 1) in (";", "{", "}", "else")) or first.text in _CONTROL:
            return
        words: list[Token] = []
        for place in outermost(self._tokens, index):
            last = self._tokens[place]
            if last.text == ";" and _may_be_dropped(words, guarded=guard == "if"):
                yield Edit("statement", first.start, last.end, "{}")
            if last.text == ";" or last.directive != first.directive:
                return
            words.append(last)


def _may_be_dropped(words: list[Token], guarded: bool) -> bool:
    """Whether these outermost tokens are a jump, an assignment or a call."""
    texts = [word.text for word in words]
    if texts[:1] == ["return"]:
        return guarded or len(texts) == 1  # a function must still return its value
    if len(texts) < 2:
        return texts in (["break"], ["continue"])
    declares = words[0].kind == "name" and (words[1].kind == "name" or texts[1] in "*&<:")
    assigns = any(re.fullmatch(r"([-+*/%&|^]|<<|>>)?=|\+\+|--", text) for text in texts)
    return not declares and texts[0] not in ("{", "}") and (assigns or texts[1:] == ["("])


def _swapped(name: str, pairs: tuple[tuple[str, str], ...]) -> Iterator[str]:
    """The name with one of its words replaced by that word's partner, in the same case."""
    for word in _WORD.finditer(name):
        in_case = str.upper if word[0].isupper() else str.title if word[0].istitle() else str
        for one, other in (*pairs, *(pair[::-1] for pair in pairs)):
            if word[0].lower() == one:
                yield name[: word.start()] + in_case(other) + name[word.end() :]
