import numpy as np
import pytest

import kernelproof as kp


@pytest.fixture(scope="session")
def check():
    """Gives the results of a kernel that stores `compute(op, *arrays)`, on cases of one op."""

    def run(cases, compute, seed=0, **facts):
        cases = [kp.Case.parse(case) for case in ([cases] if isinstance(cases, str) else cases)]

        def adapter(device, op, *tensors):
            count = len(cases[0].inputs)
            with np.errstate(all="ignore"):
                results = compute(op, *(tensor.array for tensor in tensors[:count]))
                results = results if isinstance(results, tuple) else (results,)
                for output, result in zip(tensors[count:], results, strict=True):
                    output.array[...] = result

        dtypes = [case.dtype for case in cases]
        op = cases[0].op
        when = {
            name: [getattr(op, name)] for name in ("activation", "indices") if hasattr(op, name)
        }
        kernel = kp.kernel(type(op), backend="numpy", dtypes=dtypes, when=when, **facts)(adapter)
        results = kp.check(kernel, cases=cases, seed=seed)
        assert {result.outcome for result in results} <= {"passed", "mismatch"}, results
        return results

    return run


@pytest.fixture(scope="session")
def own_op():
    """Defines an op of two inputs by its reference, and gives its name."""

    def define(name, reference, outputs):
        op = type(name, (kp.Op,), {"name": name, "outputs": lambda self, a, b: outputs(a, b)})
        kp.define_op(op, reference=lambda calc, op, a, b, out: reference(calc, a, b), cases=[])
        return name

    return define
