import kernelproof as kp
from kernelproof.validation.session.catalogue import fitted_cases


def test_a_row_with_values_of_its_own_takes_no_other_values_away():
    class Shifted(kp.Op):
        inputs = {"x": "... n"}

    def values_with(cases):
        kp.define_op(Shifted, reference=lambda calc, op, x, out: calc.add(x, 1), cases=cases)
        kernel = kp.kernel(Shifted, backend="numpy")(lambda device, op, x, out: None)
        return {case.values for case in fitted_cases(kernel.constraints, "precommit")}

    assert values_with([{"n": 4096, "values": "negative"}]) == values_with(None) | {"negative"}
