"""What a program may need beyond OpenCL C 1.2, and whether that is why it does not build."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from kernelproof.device_impl.backends.opencl import intel
from kernelproof.device_impl.backends.opencl.loader import cl

INTEL_CPU = f"Intel's runtime for CPUs (opencl:intel, after `{intel.INSTALL}`)"


class Feature(NamedTuple):
    names: tuple[str, ...]
    """Extensions or feature macros, any of which will do."""
    symptom: str
    """A pattern for the errors that its absence causes."""
    where: str = INTEL_CPU
    stand_ins: dict[str, str] = {}
    """For each type that it adds, one that every device has."""

    def __str__(self) -> str:
        return f"{self.names[0]}, which this device lacks; try {self.where}"


def _of_type(names: tuple[str, ...], where: str, **stand_ins: str) -> Feature:
    symptom = rf"(\b|_cl_)(convert_|as_)?({'|'.join(stand_ins)})\d*(_sat)?(_rt.)?\b"
    return Feature(names, symptom, where, stand_ins)


_FP16 = _of_type(("cl_khr_fp16",), f"{INTEL_CPU}, or a GPU of AMD, Arm or Intel", half="float")
_FP64 = _of_type(("cl_khr_fp64",), "PoCL", double="float")
_SUBGROUPS = Feature(
    ("cl_khr_subgroups", "__opencl_c_subgroups", "cl_intel_subgroups"),
    r"get_\w*sub_group|(?<!intel_)sub_group_(reduce|scan|broadcast|barrier|all|any)",
)
_EXTENSIONS = (
    _FP16,
    _FP64,
    _of_type(("cles_khr_int64",), "PoCL", long="int", ulong="uint"),
    Feature(("cl_intel_subgroups",), r"intel_sub_group"),
    Feature(("cl_khr_subgroup_shuffle",), r"sub_group_shuffle"),
    Feature(("cl_khr_subgroup_ballot",), r"sub_group_\w*(ballot|broadcast_first|_mask)"),
    Feature(("cl_khr_subgroup_non_uniform_arithmetic",), r"sub_group_non_uniform"),
    Feature(("cl_khr_subgroup_clustered_reduce",), r"sub_group_clustered"),
    _SUBGROUPS,
    Feature(("cl_khr_integer_dot_product",), r"dot_acc_sat|dot_4x8packed|'(_cl_)?dot' is ambig"),
    Feature(("cl_arm_integer_dot_product_int8",), r"arm_dot", "a Mali GPU"),
    Feature(("cl_arm_matrix_multiply",), r"arm_matrix_multiply", "a Mali GPU"),
    Feature(("cl_amd_media_ops",), r"\bamd_\w+'", "a GPU of AMD"),
    Feature(("cl_khr_int64_base_atomics",), r"atom_(add|sub|xchg|inc|dec|cmpxchg)", "PoCL"),
    Feature(("cl_ext_float_atomics",), r"call to '\w*atomic_fetch_(add|sub|min|max)"),
    Feature(("cl_khr_3d_image_writes",), r"write_only image3d_t", "PoCL"),
    Feature(("__opencl_c_images",), r"image[123]d|sampler_t|(read|write)_image", "PoCL"),
)
# These were part of OpenCL C 2.0 and are optional in 3.0. In 1.2, using them is a mistake.
_SINCE_2 = (
    Feature(("__opencl_c_work_group_collective_functions",), r"work_group_(red|scan|bro|any|all)"),
    Feature(
        ("__opencl_c_generic_address_space",),
        r"__private [\w ]+\*.*changes address space|to_(global|local|private)",
    ),
    Feature(("__opencl_c_program_scope_global_variables",), r"program scope variable"),
    Feature(("__opencl_c_device_enqueue",), r"enqueue_kernel|queue_t|ndrange_|blocks support"),
    Feature(("__opencl_c_pipes",), r"\bpipe\b|_pipe\b"),
)
_LOCAL_MEMORY = re.compile(r"too much shared data|local memory .*exceeds limit")
_STANDARD = re.compile(r"-cl-std=CL(1\.[12]|2\.0|3\.[01]|C\+\+(?:1\.0|2021)?)(?!\S)")
# The last two are how Oclgrind refuses OpenCL C 3.0 and C++.
_REFUSED_STANDARD = re.compile(r"cl-std|set to different values|not allowed with 'OpenCL'")
_ERROR = re.compile(
    r"\berror ?:|Cannot find symbol|Unresolved extern|undefined (external|sym)", re.I
)
_PLACE = re.compile(r"(?:error: )?(.*?:\d+):\d+(?: <Spelling=.*?>)?:")
_SUGGESTION = re.compile(r"; did you mean.*")


class _Error(NamedTuple):
    place: str
    """The file and the line, if it has any."""
    message: str


class Features:
    """Those of one device."""

    def __init__(self, device: cl.Device) -> None:
        self._offered = set(device.extensions.split())
        self._versions = set(re.findall(r"^OpenCL C (\d\.\d)", device.opencl_c_version))
        with suppress(cl.Error, AttributeError):  # only OpenCL 3.0 has these lists
            self._offered |= {feature.name for feature in device.opencl_c_features}
            numbers = (known.version for known in device.opencl_c_all_versions)
            self._versions |= {f"{n >> 22}.{n >> 12 & 0x3FF}" for n in numbers}
        if "2.0" in self._versions:
            self._offered |= {feature.names[0] for feature in _SINCE_2}
        if device.image_support:
            self._offered.add("__opencl_c_images")
        if device.profile == "FULL_PROFILE":
            self._offered.add("cles_khr_int64")

    def listed(self) -> tuple[str, ...]:
        named = {"fp16": _FP16, "fp64": _FP64, "subgroups": _SUBGROUPS}
        return tuple(name for name, feature in named.items() if self._has(feature))

    def missing(
        self, log: str, source: str, options: Sequence[str], log_with: Callable[[str], str]
    ) -> str | None:
        """In words, what the device lacks, if that explains all errors in a log.

        An unknown type causes errors that do not name it. To tell those from the program's own,
        `log_with(prelude)` builds the program again with stand-ins for the types.
        """
        errors = set(_errors(log))
        standard = _STANDARD.search(" ".join(options))
        version = standard[1] if standard else "1.2"
        if not any(error.place for error in errors):
            if _LOCAL_MEMORY.search(log):
                return "more local memory than this device has; CPUs under PoCL have the most"
            if version > "1.2" and version not in self._versions and _REFUSED_STANDARD.search(log):
                return f"-cl-std=CL{version}, which this device lacks; try {INTEL_CPU}"
        features = (*_EXTENSIONS, *(_SINCE_2 if version > "1.2" else ()))
        needed = {error: f for error in sorted(errors) if (f := self._cause(error, features))}
        suspects = list(needed.values())
        # NVIDIA's compiler knows the type but not its functions, and its errors need not name it.
        if not suspects and errors and not self._has(_FP16) and _FP16.names[0] in source:
            suspects = [_FP16]
        if not suspects:
            return None
        places = _places(needed) - {""}
        others = {error for error in errors - needed.keys() if error.place not in places}
        if not (others or any(error.message.startswith("expected") for error in errors)):
            return str(suspects[0])
        for prelude in dict.fromkeys(_stand_ins(suspects, half) for half in ("float", "short")):
            left = set(_errors(log_with(prelude)))
            if any(error.message.startswith("expected") for error in left):
                return None
            # An error that the feature does not even seem to cause must vanish with its line.
            others = {e for e in others if e in left or (not needed and e.place in _places(left))}
            if not others:
                return str(suspects[0])
        return None

    def named_in(self, message: str) -> Feature | None:
        """A missing feature of which a message speaks."""
        return self._cause(_Error("", message), (*_EXTENSIONS, *_SINCE_2))

    def tested_for(self, source: str) -> Iterator[tuple[str, str]]:
        """Each missing extension that the source asks about: its macro, and that in words."""
        conditions = " ".join(re.findall(r"^[ \t]*#[ \t]*(?:el)?if.*", source, re.M))
        for feature in (*_EXTENSIONS, *_SINCE_2):
            if not self._has(feature):
                tested = (n for n in feature.names if re.search(rf"\b{n}\b", conditions))
                yield from ((name, str(feature)) for name in tested)

    def _has(self, feature: Feature) -> bool:
        return not self._offered.isdisjoint(feature.names)

    def _cause(self, error: _Error, features: Sequence[Feature]) -> Feature | None:
        for feature in features:
            pattern = "|".join([feature.symptom, *feature.names])
            if not self._has(feature) and re.search(pattern, error.message):
                return feature
        return None


def _errors(log: str) -> Iterator[_Error]:
    """PoCL writes "error:" before the place, and other drivers after it."""
    for line in filter(_ERROR.search, log.splitlines()):
        place = _PLACE.match(line)
        message = line[place.end() if place else 0 :].strip().removeprefix("error: ")
        if "too many errors" not in message:
            yield _Error(place[1] if place else "", _SUGGESTION.sub("", message))


def _places(errors: Iterable[_Error]) -> set[str]:
    return {error.place for error in errors}


def _stand_ins(features: Iterable[Feature], for_half: str) -> str:
    """float has the functions of half, and short has its size, which `select` asks for."""
    types = {name: other for feature in features for name, other in feature.stand_ins.items()}
    types |= {"half": for_half} if "half" in types else {}
    return "".join(
        f"#define {name}{lanes} {other}{lanes}\n"
        for name, other in types.items()
        for lanes in ("", 2, 3, 4, 8, 16)
    )
