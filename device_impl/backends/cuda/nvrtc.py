"""NVRTC as a program, so that the files that it reads can be traced like any compiler's.

It reads a request in JSON and prints the answer. It imports only the standard library, since
whatever it opens counts as an input of the build.
"""

import ctypes
import json
import os
import sys
from collections.abc import Iterable
from typing import Any


def _strings(texts: Iterable[str]) -> Any:
    encoded = list(map(os.fsencode, texts))
    return (ctypes.c_char_p * len(encoded))(*encoded)


def compiled(
    library: str,
    source: str,
    headers: dict[str, str],
    names: list[str],
    options: list[str],
    output: str,
) -> dict[str, Any]:
    """Writes the code to `output`. Gives the log and, unless it failed, each name's symbol."""
    nvrtc, program = ctypes.CDLL(library), ctypes.c_void_p()

    def product(kind: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, data)
        return data.raw

    def symbol(name: str) -> str:
        lowered = ctypes.c_char_p()
        nvrtc.nvrtcGetLoweredName(program, name.encode(), ctypes.byref(lowered))
        return (lowered.value or b"").decode()

    given = len(headers), _strings(headers.values()), _strings(headers)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), os.fsencode(source), b"launch", *given)
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    failed = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
    log = product("ProgramLog").rstrip(b"\0").decode(errors="replace")
    if failed:
        return {"log": log, "symbols": None}
    with open(output, "wb") as file:  # noqa: PTH123
        file.write(product("CUBIN"))
    return {"log": log, "symbols": list(map(symbol, names))}


if __name__ == "__main__":
    json.dump(compiled(**json.load(sys.stdin)), sys.stdout)
