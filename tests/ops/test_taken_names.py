"""An op of the user's own may have the name of a built-in one, as one from before it has."""

OWN = """
import kernelproof as kp

class Norm(kp.Op):
    gain: float = 2.0

kp.define_op(
    Norm,
    reference=lambda calc, op, x, out: calc.mul(x, op.gain),
    cases=[{"shape": "4x5", "dtype": "F32"}],
)

@kp.kernel(Norm, backend="numpy")
def scaled(device, op, x, out):
    out.array[...] = x.array * op.gain + (op.gain == 3)
"""
BUILT_IN = """
@kp.kernel(kp.Norm, backend="numpy")
def theirs(device, op, *tensors):
    pass
"""


def test_the_users_op_has_the_name_in_cases_datasets_and_replay_lines(shell, tmp_path):
    (tmp_path / "k.py").write_text(OWN)
    (tmp_path / "own.csv").write_text("op,shape,dtype,gain\nnorm,7,F32,4\nnorm,7,F32,3\n")
    checked = shell("kernelproof check k.py --dataset own.csv", tmp_path).stdout
    assert "1 of 2 checks failed" in checked
    line = checked.partition("replay: ")[2].splitlines()[0]
    assert shell(line, tmp_path).returncode == 1
    # The nightly tier has a decoder's layers of the built-in op.
    listed = shell("kernelproof check k.py --tier nightly --list", tmp_path)
    assert listed.returncode == 0
    assert "norm shape=4x5 dtype=F32" in listed.stdout
    assert "kind=" not in listed.stdout


def test_both_ops_in_one_run_are_refused(shell, tmp_path):
    (tmp_path / "k.py").write_text(OWN + BUILT_IN)
    run = shell("kernelproof check k.py", tmp_path)
    assert run.returncode == 2
    assert "two ops are named norm" in run.stdout
