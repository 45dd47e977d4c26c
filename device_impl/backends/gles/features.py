"""What a shader may need beyond GLSL ES 3.10, and whether that is why it does not compile."""

import re
from typing import NamedTuple

from kernelproof.device_impl.backends.gles.context import Context


class _Extension(NamedTuple):
    name: str
    """A pattern, since vendors have their own names for one feature."""
    use: str
    """A pattern for the words that it adds to the language."""
    where: str


_DESKTOP = "NVIDIA's desktop driver"
_FP16 = _Extension(
    r"GL_EXT_shader_explicit_arithmetic_types(_float16)?|GL_AMD_gpu_shader_half_float"
    r"|GL_NV_gpu_shader5",
    r"float16_t|f16(vec|mat)",
    _DESKTOP,
)
_FP64 = _Extension(
    r"GL_EXT_shader_explicit_arithmetic_types(_float64)?|GL_ARB_gpu_shader_fp64|GL_NV_gpu_shader5",
    r"double\b|float64_t|(d|f64)(vec|mat)\d",
    _DESKTOP,
)
_SUBGROUPS = _Extension(r"GL_KHR_shader_subgroup_\w+", r"subgroup[A-Z]|gl_\w*Subgroup", _DESKTOP)
_EXTENSIONS = (
    _FP16,
    _FP64,
    _SUBGROUPS,
    _Extension(
        r"GL_EXT_shader_(explicit_arithmetic_types\w*|\d+bit_storage)|GL_NV_gpu_shader5",
        r"(u?int|float)\d+_t|[iuf]\d+vec",
        _DESKTOP,
    ),
    _Extension(r"GL_\w+_shader_atomic_\w+", r"atomic[A-Z]", _DESKTOP),
)

_VERSION = re.compile(r"^\s*#\s*version\s+(3[12]0)\s+es\b", re.M)
_REQUEST = re.compile(r"^[ \t]*#\s*extension\s+(GL_\w+)\s*:\s*(require|enable|warn)", re.M)
_PLAIN_WORDS = {
    r"\b(u?int|float)\d+_t\b|\bdouble\b": "float",
    r"\b(?:[iuf]\d+|d)(?=(?:vec|mat)\d)": "",
    r"(?<=[\d.])(?:hf|HF|lf|LF)\b|(?<=\d)[uU]?[sSlL]\b": "",
    r"\[\[.*?\]\]": "",
}
SYNTAX_ERROR = re.compile(r"syntax error|Expected (token|identifier)|parse error", re.I)
# The last two are NVIDIA's errors for too much shared memory.
_PAST_A_LIMIT = re.compile(
    r"too (much|many) .*(shared|blocks|uniform)|(binding|block).* exceeds .*maximum|C5041|C5114",
    re.I,
)


def features_of(context: Context) -> tuple[str, ...]:
    named = {"fp16": _FP16, "fp64": _FP64, "subgroups": _SUBGROUPS}
    # A driver lists subgroups under one name, which shaders do not use.
    offered = [name.replace("_subgroup", "_subgroup_basic") for name in context.extensions]
    return tuple(
        feature
        for feature, extension in named.items()
        if any(re.fullmatch(extension.name, name) for name in offered)
    )


def missing(source: str, context: Context) -> str | None:
    """In words, what a preprocessed shader asks for that the device lacks."""
    version = _VERSION.search(source)
    if version and version[1] == "320" and "OpenGL ES 3.1" in context.version:
        return "GLSL ES 3.20, which this device lacks; Mesa's llvmpipe has it"
    for name, behaviour in _REQUEST.findall(source):
        if _is_offered(name, context):
            continue
        known = [extension for extension in _EXTENSIONS if re.fullmatch(extension.name, name)]
        if behaviour == "require" or any(re.search(rf"\b(?:{e.use})", source) for e in known):
            where = known[0].where if known else f"a GPU whose driver lists {name}"
            return f"{name}, which this device lacks; try {where}"
    return None


def in_plain_glsl(source: str, context: Context) -> str:
    """The shader without the syntax of extensions, so that any syntax error left is its own."""
    source = _REQUEST.sub(lambda line: line[0] if _is_offered(line[1], context) else "", source)
    if "OpenGL ES 3.1" in context.version:
        source = _VERSION.sub("#version 310 es", source)
    for pattern, replacement in _PLAIN_WORDS.items():
        source = re.sub(pattern, replacement, source)
    return source


def only_past_limits(log: str) -> bool:
    """Whether all errors in a compiler's log are of a limit, such as that on shared memory."""
    errors = [line for line in log.splitlines() if "error" in line.lower()]
    return bool(errors) and all(map(_PAST_A_LIMIT.search, errors))


def _is_offered(name: str, context: Context) -> bool:
    return re.sub(r"(?<=_shader_subgroup)_\w+", "", name) in context.extensions
