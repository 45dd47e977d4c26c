"""A working kernel and adapter to start from, for each built-in op on each backend.

In `ops/NAME.toml`, `sizes` and `reals` are the kernel's int and float parameters, with what the
adapter passes for them. `body` is the work of item i out of `count`. `on_BACKEND` overrides these.
"""

import re
import tomllib
from pathlib import Path

import jinja2

from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.errors import UsageError
from kernelproof.op import op_class

_FOLDER = Path(__file__).parent
_SUFFIXES = {"opencl": "cl", "simd": "c", "gles": "comp"}
# The bodies are C. These patterns turn them into the other two languages.
_DIALECTS = {
    "opencl": {r"\b(fmax|fmin|exp|rint)f\b": r"\1", r"\buint8_t\b": "uchar"},
    "gles": {r"\bf?(max|min|exp)f\b": r"\1", "-INFINITY": "uintBitsToFloat(0xff800000u)"},
}


def starter_files(op_name: str, backend: str) -> dict[str, str]:
    """The text of each file by its name. The adapter comes first."""
    op, target = op_class(op_name), as_target(backend)
    backend = backend_of(target)
    file = _FOLDER / "ops" / f"{op.name}.toml"
    if not file.is_file() or backend not in (*_SUFFIXES, "numpy", "torch"):
        raise UsageError(f"there is no starter for {op.name} on {backend}")
    starter = tomllib.loads(file.read_text(encoding="utf-8"))
    name = f"{op.name}_{backend}"
    source = f"{name}.{_SUFFIXES[backend]}" if backend in _SUFFIXES else None
    context = {"reals": {}, "types": {}, "setup": ""} | starter | starter.get(f"on_{backend}", {})
    context |= {"op": op.__name__, "name": name, "target": target, "backend": backend}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    files = {f"{name}.py": environment.get_template("adapter.jinja").render(context, source=source)}
    if source:
        files[source] = environment.get_template(f"{backend}.jinja").render(context)
        for pattern, replacement in _DIALECTS.get(backend, {}).items():
            files[source] = re.sub(pattern, replacement, files[source])
    return files
