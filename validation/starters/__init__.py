"""A working kernel and adapter to start from, for each built-in op on each backend.

In `ops/NAME.toml`, `sizes` and `reals` are the kernel's int and float parameters, with what the
adapter passes for them. `body` is the work of item i out of `count`. `on_BACKEND` overrides these.
`helper` is a function that the body calls. `ops/NAME.TYPE.toml` is a starter for another type.
A backend's `starter.toml` names its array library, or says how its `starter.jinja` is launched.
"""

import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import jinja2

from kernelproof.device_impl.backends import as_target, backend_of, folder_of
from kernelproof.dtypes import as_dtype
from kernelproof.errors import UsageError
from kernelproof.op import op_class

_FOLDER = Path(__file__).parent
MATCHES = "matches"
"""In place of an op's name: the starter for a function and its torch reference."""


def starter_files(op_name: str, backend: str | None, dtype: str | None = None) -> dict[str, str]:
    """The text of each file by its name. The adapter comes first."""
    if op_name.lower() == MATCHES:
        if dtype:
            raise UsageError("--dtype is for a built-in op; a function's types are in its `dtypes`")
        return _for_a_function(as_target(backend or "torch"))
    op, target = op_class(op_name), as_target(backend or "opencl")
    backend = backend_of(target)
    words = [op.name, as_dtype(dtype)] if dtype else [op.name]
    files = _FOLDER / "ops" / f"{'.'.join(words)}.toml", folder_of(target) / "starter.toml"
    if dtype and not files[0].is_file():
        types = [file.suffixes[0][1:] for file in sorted(_FOLDER.glob(f"ops/{op.name}.*.toml"))]
        remedy = "leave --dtype out" + "".join(f", or give {other}" for other in types)
        raise UsageError(f"there is no starter for {op.name} with --dtype {words[1]}; {remedy}")
    if not all(file.is_file() for file in files):
        raise UsageError(f"there is no starter for {op.name} on {backend}")
    starter, language = (tomllib.loads(file.read_text(encoding="utf-8")) for file in files)
    if dtype and not language.get("other_types", True):
        raise UsageError(f"there is no starter for {words[1]} on {backend}")
    name = "_".join([*words, backend]).lower()
    context = {"reals": {}, "types": {}, "setup": "", "helper": ""} | starter
    context |= starter.get(f"on_{backend}", {})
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
