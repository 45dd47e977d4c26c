"""A plan from the cache is the plan that the generator makes."""

import attrs
import pytest

import kernelproof as kp
from kernelproof.constraints import Constraints
from kernelproof.fixtures.generating import generated_cases
from kernelproof.validation.check.defining import built_in_ops, definition_of
from kernelproof.validation.session import kept_plans
from kernelproof.validation.session.catalogue import shared_cases

SOFTMAX = Constraints(op=kp.Softmax, dtypes=(kp.DType.F32,))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELPROOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def kept(constraints):
    return kept_plans.kept_cases(definition_of(constraints.op).cases, constraints, "smoke", [])


def fresh(constraints):
    return generated_cases(definition_of(constraints.op).cases, constraints, "smoke")


@pytest.mark.parametrize("op", built_in_ops())
def test_a_kept_case_is_the_one_that_its_id_spells(op):
    for case in shared_cases(op, "smoke")[::4]:
        assert attrs.astuple(case, recurse=False) == attrs.astuple(
            kp.Case.parse(case.id), recurse=False
        )


def test_a_plan_is_generated_once_for_each_declaration(cache, monkeypatch):
    narrower = attrs.evolve(SOFTMAX, sizes={"n": kp.Multiple(8)})
    plans = [fresh(SOFTMAX), fresh(narrower)]
    assert [kept(SOFTMAX), kept(narrower)] == plans
    assert plans[0] != plans[1]
    monkeypatch.delattr(kept_plans, "generated_cases")
    assert [kept(SOFTMAX), kept(narrower)] == plans


@pytest.mark.parametrize("field", sorted(attrs.fields_dict(Constraints).keys() - {"op", "where"}))
def test_each_field_of_a_declaration_is_part_of_the_key(field, cache, monkeypatch):
    monkeypatch.setattr(kept_plans, "generated_cases", lambda *_: [])
    other = ("padded",) if field == "strided" else "another value"
    kept(SOFTMAX)
    kept(attrs.evolve(SOFTMAX, **{field: other}))
    assert len(list(cache.glob("plans/*.pickle"))) == 2


def test_a_pinned_activation_is_part_of_the_key_with_its_numbers(cache, monkeypatch):
    monkeypatch.setattr(kept_plans, "generated_cases", lambda *_: [])
    for limit in (6, 6.00001):
        pinned = {"activation": (kp.Activation("bounded_relu", limit),)}
        kept(Constraints(op=kp.Activate, pinned=pinned))
    assert len(list(cache.glob("plans/*.pickle"))) == 2


def test_a_users_condition_is_asked_each_time(cache):
    ranks = [1]
    constraints = attrs.evolve(SOFTMAX, where=lambda op, x, out: len(x.shape) in ranks)
    assert {len(case.inputs[0].shape) for case in kept(constraints)} == {1}
    ranks[:] = [2]
    assert {len(case.inputs[0].shape) for case in kept(constraints)} == {2}


def test_a_damaged_or_unusable_cache_changes_no_plan(cache, monkeypatch):
    plan = kept(SOFTMAX)
    (file,) = cache.glob("plans/*.pickle")
    file.write_bytes(file.read_bytes()[:100])
    assert kept(SOFTMAX) == plan
    monkeypatch.setenv("KERNELPROOF_CACHE", str(file))
    assert kept(SOFTMAX) == plan
