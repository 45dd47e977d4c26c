"""A NaN may be passed on or ignored, as the kernel declares, but not become any number."""

import numpy as np
import pytest

NAN, INF = np.nan, np.inf
FUSED = "elementwise shape=1+1 kind=add data=[nan]+[1] activation="
LARGER = "elementwise shape=1+1 kind=max data=[nan]+[5]"
WINDOW = "pooling shape=1x1x1x3 kind=max data=[4,nan,2]"


@pytest.mark.parametrize(
    ("case", "nan", "legal", "wrong"),
    [
        (LARGER, "any", [NAN, 5], [0, 6]),
        (LARGER, "ignore", [5], [NAN]),
        (LARGER, "propagate", [NAN], [5]),
        ("elementwise shape=1+1 kind=min data=[nan]+[nan]", "any", [NAN], [0]),
        (f"{LARGER} activation=relu", "any", [NAN, 5, 0], [2]),
        (f"{LARGER} activation=square", "any", [NAN, 25], [5]),
        (f"{FUSED}relu", "any", [NAN, 0], [1]),
        (f"{FUSED}lu_bounded_relu(6,-1)", "any", [NAN, -1, 6], [0]),
        (f"{FUSED}bounded_relu(6)", "ignore", [0, 6], [NAN, 3]),
        (f"{FUSED}leaky_relu", "any", [NAN, 0], [1]),
        (f"{FUSED}leaky_relu", "propagate", [NAN], [0]),
        (f"{FUSED}hard_swish", "any", [NAN], [0]),
        ("matmul shape=1+1 data=[nan]+[1] activation=relu", "any", [NAN, 0], [1]),
        (WINDOW, "any", [NAN, 4], [2, 5]),
        (f"{WINDOW} activation=square", "any", [NAN, 16], [4]),
        ("pooling shape=1x1x1x1 kind=max data=[nan]", "any", [NAN, -INF, -3.4028235e38], [0]),
        ("softmax shape=3 data=[1,nan,1]", "any", [NAN, [0.5, 0, 0.5]], [1 / 3]),
        ("softmax shape=2 data=[-inf,-inf]", "any", [NAN, 0, 0.5], []),
        (f"{WINDOW} indices=true", "any", [(NAN, 1), (4, 0)], [(4, 2)]),
        (f"{WINDOW} indices=true", "propagate", [(NAN, 1)], [(NAN, 0)]),
    ],
)
def test_what_a_nan_may_become(check, case, nan, legal, wrong):
    passed = [check(case, lambda *_, r=result: r, nan=nan).passed for result in legal + wrong]
    assert passed == [True] * len(legal) + [False] * len(wrong)


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_only_a_signalling_nan_may_survive_a_power_of_zero(check, dtype):
    def power(keeps):
        def compute(op, x, y):
            quiet = np.array(NAN, x.dtype).view(np.uint16)
            kept = [np.isnan(v) & keeps(v.view(np.uint16) & quiet == quiet) for v in (x, y)]
            exact = np.power(x.astype(np.float64) * 1, y.astype(np.float64) * 1)
            return np.where(kept[0] | kept[1], NAN, exact)

        case = f"elementwise shape=256x256+256x256 dtype={dtype} kind=power values=exhaustive"
        return check(case, compute).passed

    assert power(lambda is_quiet: False)
    assert power(lambda is_quiet: ~is_quiet)
    assert not power(lambda is_quiet: True)
