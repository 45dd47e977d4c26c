import kernelproof as kp


def test_quantize_gets_only_the_outputs_that_it_lists():
    listed = ["QASYMM8", "QSYMM8_PER_CHANNEL"]

    @kp.kernel(kp.Quantize, backend="numpy", dtypes=["F32", *listed])
    def quantize(device, op, x, codes):
        raise kp.Unsupported

    cases = [kp.Case.parse(r.case) for r in kp.check(quantize, tier="smoke") if r.case]
    assert {case.outputs[0].dtype for case in cases} == set(listed)
