"""A working kernel and adapter to start from, for each built-in op on each backend.

In `ops/NAME.toml`, `sizes` and `reals` are the kernel's int and float parameters, with what the
adapter passes for them. `body` is the work of item i out of `count`. `on_BACKEND` overrides these.
A backend's `starter.toml` names its array library, or says how its `starter.jinja` is launched.
"""

import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import jinja2

from kernelproof.device_impl.backends import as_target, backend_of, folder_of
from kernelproof.errors import UsageError
from kernelproof.op import op_class

_FOLDER = Path(__file__).parent
MATCHES = "matches"
"""In place of an op's name: the starter for a function and its torch reference."""


def starter_files(op_name: str, backend: str | None) -> dict[str, str]:
    """The text of each file by its name. The adapter comes first."""
    if op_name.lower() == MATCHES:
        return _for_a_function(as_target(backend or "torch"))
    op, target = op_class(op_name), as_target(backend or "opencl")
    backend = backend_of(target)
    files = _FOLDER / "ops" / f"{op.name}.toml", folder_of(target) / "starter.toml"
    if not all(file.is_file() for file in files):
        raise UsageError(f"there is no starter for {op.name} on {backend}")
    starter, language = (tomllib.loads(file.read_text(encoding="utf-8")) for file in files)
    name = f"{op.name}_{backend}"
    context = {"reals": {}, "types": {}, "setup": ""} | starter | starter.get(f"on_{backend}", {})
    context |= {"op": op.__name__, "name": name, "target": target, **language}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER, folder_of(target)]),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    adapter = environment.get_template("adapter.jinja")
    if "library" in language:
        return {
            f"{name}.py": adapter.render(context, source=None, code=context[language["library"]])
        }
    source = f"{name}.{language['suffix']}"
    text = environment.get_template("starter.jinja").render(context)
    for pattern, replacement in language.get("dialect", {}).items():
        text = re.sub(pattern, replacement, text)
    return {f"{name}.py": adapter.render(context, source=source), source: text}


def _for_a_function(target: str) -> dict[str, str]:
    """Its kernel is in Triton where that is installed, and else in torch."""
    if backend_of(target) != "torch":
        raise UsageError(f"a function runs on torch:cpu or torch:cuda, not on {target}")
    template = jinja2.Template(
        (_FOLDER / "matches.jinja").read_text(encoding="utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return {"swiglu.py": template.render(target=target, triton=bool(find_spec("triton")))}
