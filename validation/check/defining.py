"""Everything that the framework knows about an op, in one definition."""

import importlib
import importlib.util
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.constraints import read_sizes
from kernelproof.errors import InvalidConfiguration, UsageError, unknown
from kernelproof.fields import FIELDS, YIELDING_FIELDS
from kernelproof.fixtures.building import OpCases
from kernelproof.fixtures.choices import Table
from kernelproof.fixtures.combinators import Rows, as_dataset
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.fixtures.quantization import Scales
from kernelproof.op import Op, built_in_classes, replacements, signature_of
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.precision import Shortcut
from kernelproof.signature import Axes, Signature
from kernelproof.validation.check.calling import DefinitionError, by_reference, guarded_oracle
from kernelproof.validation.check.implied import implied_signature
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.oracle import built_in_oracle
from kernelproof.validation.session.options import TIERS

Reference: TypeAlias = Callable[..., Any]
KnownBugs: TypeAlias = Mapping[str, Reference | Sequence[Reference]]


@attrs.frozen(eq=False)
class OpDefinition:
    op: type[Op]
    reference: Reference
    oracle: Callable[..., Any] | None
    cases: OpCases
    invalid: Sequence[tuple[str, str]]
    known_bugs: KnownBugs

    def expected(
        self,
        piece: Piece,
        arithmetic: Arithmetic,
        values: str | None = None,
        shortcut: Shortcut | None = None,
    ) -> tuple[Expected, ...]:
        """The legal outputs. `values` is the generator that the inputs came from, if any."""
        calc = Calculator(arithmetic, piece.inputs[self.op.main_input()].dtype, values, shortcut)
        return by_reference(self.reference, calc, piece)


_DEFINITIONS: dict[str, OpDefinition] = {}


def define_op(
    op: type[Op],
    *,
    reference: Reference,
    oracle: Callable[..., Any] | None = None,
    cases: Rows | Mapping[str, Rows] | None = None,
    choices: Table | None = None,
    sizes: Mapping[str, Any] | None = None,
    scales: Scales | None = None,
    invalid: Iterable[tuple[str, str]] = (),
    known_bugs: KnownBugs | None = None,
    affordable: Callable[[Case], bool] | None = None,
) -> None:
    """Make an op known, so that kernels can be checked against it.

    Args:
        reference: `reference(calc, op, *inputs, *outputs)` gives, for each output, a result of
            `calc` or, for an integer or quantized type, an array of the exact stored values.
        oracle: `oracle(op, *inputs)` does the same work in torch, on real values in float64.
        cases: rows beside the generated ones, or such rows by the tier that adds them.
        choices: for a parameter, an axis, `dtype` or `values`, the options that cases draw from.
        sizes: by axis, the extents that are worth generating, if not all are.
        scales: fits the scales of a generated case's quantized tensors to the op.
        invalid: pairs of a case id without the op's name and a part of the error it must raise.
        known_bugs: wrong references, by the words that follow "a definition that" in a diagnosis.
        affordable: whether the reference is quick enough on a case for that to be generated.
    """
    _check_class(op)
    for role, function in (("reference", reference), ("oracle", oracle or reference)):
        if not callable(function):
            raise UsageError(f"the {role} of {op.name} must be a function, not {function!r}")
    if cases is None and not signature_of(op):
        raise UsageError(f"{op.__name__} needs `inputs = {{...}}`, or else `cases` to go by")
    by_tier = isinstance(cases, Mapping) and "shape" not in cases
    rows: Any = cases if by_tier else {"precommit": () if cases is None else cases}
    for tier in rows:
        if tier not in TIERS:
            raise UsageError(unknown("tier", tier, TIERS))
    if built_in_classes().get(op.name, op) is not op:
        replacements[op.name] = op
    invalid = tuple(invalid)
    for fields, rule in invalid:
        _require_refusal(f"{op.name} {fields}", rule)
    datasets = {tier: as_dataset(rows[tier]) for tier in rows}
    source = OpCases(
        op, datasets, choices or {}, read_sizes(op, sizes), scales, axes_of, affordable
    )
    oracle = oracle and guarded_oracle(oracle)
    _DEFINITIONS[op.name] = OpDefinition(op, reference, oracle, source, invalid, known_bugs or {})


def _require_refusal(case_id: str, rule: str) -> None:
    try:
        Case.parse(case_id)
    except InvalidConfiguration as refusal:
        if rule not in str(refusal):
            raise UsageError(f"'{case_id}' must be refused by {rule!r}, not: {refusal}") from None
    else:
        raise UsageError(f"'{case_id}' is listed as invalid, but no rule refuses it")


def _check_class(op: type[Op]) -> None:
    if not (isinstance(op, type) and issubclass(op, Op)):
        raise UsageError(f"define_op takes a subclass of kp.Op first, not {op!r}")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", op.name):
        raise UsageError(f"an op's name is a lower-case word such as rms_norm, not {op.name!r}")
    for name in op.parameters():
        if (name in FIELDS and name not in YIELDING_FIELDS) or name in dir(Op):
            raise UsageError(
                f"the parameter {name} of {op.__name__} needs another name, "
                f"since every {'case' if name in FIELDS else 'op'} already has a `{name}`"
            )


def built_in_ops() -> tuple[str, ...]:
    return tuple(built_in_classes())


def definition_of(op: Op | type[Op]) -> OpDefinition:
    cls = op if isinstance(op, type) else type(op)
    built_in, own = built_in_classes().get(op.name), replacements.get(op.name)
    if cls is built_in and own:
        raise UsageError(
            f"{own.__module__}.{own.__name__} has taken the name of kp.{cls.__name__}; "
            'to use both, give yours another `name = "..."`'
        )
    if cls is built_in and op.name not in _DEFINITIONS:
        _define_from_files(cls)
    if op.name not in _DEFINITIONS or (built_in and cls is not built_in and not own):
        raise UsageError(f"the op {op.name} has no reference; give it one with kp.define_op")
    return _DEFINITIONS[op.name]


def file_of(package: str, op_name: str) -> dict[str, Any]:
    """The contents of an op's module in a package of ours; nothing if it has none there."""
    module = f"kernelproof.{package}.{op_name}"
    is_there = op_name not in replacements and importlib.util.find_spec(module)
    return vars(importlib.import_module(module)) if is_there else {}


def _define_from_files(op: type[Op]) -> None:
    given = file_of("fixtures.ops", op.name) | file_of("validation.diagnose.known_bugs", op.name)
    optional = ("CASES", "CHOICES", "SIZES", "SCALES", "INVALID", "KNOWN_BUGS", "AFFORDABLE")
    define_op(
        op,
        reference=file_of("reference.ops", op.name)[op.name],
        oracle=built_in_oracle(op.name),
        **{name.lower(): given[name] for name in optional if name in given},
    )


def axes_of(case: Case) -> Axes:
    """By the op's signature or, if it has none, by the one that its written cases imply."""
    if case.axes:
        return case.axes
    shapes = [spec.shape for spec in case.inputs]
    with suppress(InvalidConfiguration):
        if implied := _implied(definition_of(case.op), tuple(map(len, shapes))):
            return implied.bind(case.op, shapes)
    return implied_signature([shapes]).bind(case.op, shapes)


@cache
def _implied(definition: OpDefinition, ranks: tuple[int, ...]) -> Signature | None:
    """An axis that the written cases never vary stays as it is if the reference takes no other."""
    examples = [
        c for c in definition.cases.examples if tuple(len(s.shape) for s in c.inputs) == ranks
    ]
    shapes = [[spec.shape for spec in example.inputs] for example in examples]
    if not examples:
        return None
    example = min(examples, key=lambda case: case.size)
    axes = implied_signature(shapes).bind(example.op, [spec.shape for spec in example.inputs])
    fails = partial(_reference_fails, definition, example, axes)
    return implied_signature(shapes, fixed=[axis for axis in axes.free if fails(axis)])


def _reference_fails(definition: OpDefinition, example: Case, axes: Axes, axis: str) -> bool:
    for extent in (axes.sizes[axis] + 1, axes.sizes[axis] // 2 or 3):
        try:
            case = example.varied(axes.shapes(example.op, {axis: extent}))
            definition.expected(Piece(case.op, inputs_of(case, 0), case.outputs), Arithmetic())
        except DefinitionError:
            return True
        except UsageError:
            continue
    return False
