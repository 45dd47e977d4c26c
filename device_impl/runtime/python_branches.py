"""Follows the user's Python code with the interpreter's tracing, and reads its constants."""

import dis
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from kernelproof.device_impl.runtime.branches import SHORT_LIMITS, Branch, Seen
from kernelproof.device_impl.runtime.users_modules import is_users

_MOST_STEPS = 20_000  # of one function in one run; a long loop in Python goes on untraced
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_WAY_ON = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD")
_MOST_ENTRIES = 32  # a larger container holds data


class _Function:
    def __init__(self, code: CodeType) -> None:
        self.branches = _branches(code)
        self.steps: list[int] = []
        """The offsets of the instructions that this run went through."""

    def on_step(self, frame: FrameType, event: str, _argument: object) -> Any:
        if event == "opcode":
            self.steps.append(frame.f_lasti)
            if len(self.steps) > _MOST_STEPS:
                frame.f_trace_opcodes = False
        return self.on_step


class PythonTracer:
    """Traces only within a `with` block, since tracing slows all Python code down."""

    def __init__(self, files: Collection[str], caller: CodeType) -> None:
        """It follows what `caller` calls, in the user's files and in these."""
        self._files, self._caller = files, caller
        self._functions: dict[CodeType, _Function] = {}
        self._foreign: set[str] = set()
        self._read: set[CodeType] = set()
        self._seen = Seen()
        self.is_paused = False

    def __enter__(self) -> None:
        sys._getframe().f_trace_opcodes = True  # Python 3.12 wants it set before tracing starts
        sys.settrace(self._on_call)

    def __exit__(self, *_error: object) -> None:
        sys.settrace(None)

    def take(self) -> Seen:
        """What has run since the last call."""
        seen, self._seen = self._seen, Seen()
        for function in self._functions.values():
            for offset, count in Counter(function.steps).items():
                if branch := function.branches.get(offset):
                    seen.reached.add(branch)
                    seen.repeated.update([branch] * (count > 1))
            function.steps.clear()
        return seen

    def _is_own(self, file: object) -> bool:
        return file in self._files or is_users(file)

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        code = frame.f_code
        if self.is_paused or code.co_filename in self._foreign:
            return None
        if not (function := self._functions.get(code)):
            if not self._is_own(code.co_filename):
                self._foreign.add(code.co_filename)
                return None
            if not self._is_called_by_adapter(frame):
                return None
            function = self._functions[code] = _Function(code)
            self._seen.branches.update(function.branches.values())
            enclosed = {name: frame.f_locals.get(name) for name in code.co_freevars}
            self._seen.constants.update(self._constants(code, {**frame.f_globals, **enclosed}))
        if len(function.steps) > _MOST_STEPS:
            return None
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        return function.on_step

    def _is_called_by_adapter(self, frame: FrameType | None) -> bool:
        """What runs on import is no path of the kernel."""
        while frame and frame.f_code is not self._caller and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        return bool(frame and frame.f_code is self._caller)

    def _constants(self, code: CodeType, names: Mapping[str, Any]) -> Iterator[int]:
        """Python has already folded expressions such as `1 << 12`."""
        if code not in self._read:
            self._read.add(code)
            yield from SHORT_LIMITS if {"int16", "uint16"} & {*code.co_names} else ()
            named = [names.get(name) for name in (*code.co_names, *code.co_freevars)]
            for value in (*code.co_consts, *named):
                if isinstance(value, CodeType):
                    yield from self._constants(value, names)
                else:
                    yield from self._numbers(value, code.co_names)

    def _numbers(self, value: Any, attributes: Sequence[str], depth: int = 3) -> Iterator[int]:
        inner: list[Any] = []
        if type(value) is int:
            yield value
        elif type(value) in (tuple, list, set, frozenset, dict) and len(value) <= _MOST_ENTRIES:
            inner = [*value, *(value.values() if isinstance(value, dict) else ())]
        elif isinstance(value, FunctionType) and self._is_own(value.__code__.co_filename):
            yield from self._constants(value.__code__, value.__globals__)
            inner = [value.__defaults__, value.__kwdefaults__]
        elif type(value) is not ModuleType or self._is_own(vars(value).get("__file__")):
            # A decorator, such as Triton's, keeps its function in an attribute.
            fields = getattr(value, "__dict__", {})
            inner = [fields.get(name) for name in (*attributes, "fn", "__wrapped__")]
        for item in inner if depth else ():
            if item is not None:
                yield from self._numbers(item, attributes, depth - 1)


def _branches(code: CodeType) -> dict[int, Branch]:
    """By the offset of each instruction. Those that only an exception leads to are left out."""
    instructions = list(dis.get_instructions(code))
    blocks: dict[int, list[dis.Instruction]] = {}
    block: list[dis.Instruction] = []
    for instruction in instructions:
        if not block or instruction.is_jump_target or _ends_block(block[-1]):
            block = blocks[instruction.offset] = []
        block.append(instruction)
    following = dict(zip(blocks, list(blocks)[1:], strict=False))
    found: dict[int, Branch] = {}
    waiting = [0]
    while waiting:
        if (start := waiting.pop()) in found or start not in blocks:
            continue
        block, last = blocks[start], blocks[start][-1]
        lines = {i.positions.lineno for i in block if i.positions and i.positions.lineno}
        branch = Branch(code.co_filename, tuple(sorted(lines)), (code.co_firstlineno, start))
        found |= dict.fromkeys((i.offset for i in block), branch)
        waiting += [last.argval] * (last.opcode in _JUMPS)
        if not last.opname.startswith((*_NO_WAY_ON, "JUMP_BACKWARD")):
            waiting.append(following.get(start, 0))
    return found


def _ends_block(instruction: dis.Instruction) -> bool:
    return instruction.opcode in _JUMPS or instruction.opname in _NO_WAY_ON
