import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import kernelproof as kp
from kernelproof.fixtures.inputs import inputs_of

A, B = np.arange(6, dtype="f4").reshape(2, 3), np.array([7, 8, 9], "f4")
ADD = '[[cases]]\nop = "elementwise"\nkind = "add"\n'
SOFTMAX = '[[cases]]\nop = "softmax"\n'


def arrays_of(case_id):
    return [tensor.array for tensor in inputs_of(kp.Case.parse(case_id), seed=5)]


@pytest.mark.parametrize("data", ["a.npy + b.npy", "both.npz", "both.npz:x+b.npy"])
def test_paths_start_at_the_dataset_and_the_id_finds_them(data, write, listed):
    dataset = write("c++ cases/a.toml", f'{ADD}data = "{data}"')
    np.save("c++ cases/a.npy", np.asfortranarray(A))
    np.save("c++ cases/b.npy", B.astype(">f4"))
    np.savez_compressed("c++ cases/both.npz", x=A, b=B)
    (case_id,) = listed(dataset)
    assert "shape=2x3+3 dtype=F32" in case_id
    first, second = arrays_of(case_id)
    assert (first.tolist(), second.tolist()) == (A.tolist(), B.tolist())
    assert first.flags.c_contiguous
    assert second.dtype.isnative


def test_bf16_as_numpy_saves_it(write, listed):
    np.save("x.npy", B.astype(ml_dtypes.bfloat16))
    (case_id,) = listed(write("a.toml", SOFTMAX + 'data = "x.npy"'))
    assert "dtype=BF16" in case_id
    assert arrays_of(case_id)[0].astype(float).tolist() == [7, 8, 9]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy"])
def test_nothing_is_unpickled(name, write, refusal):
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", x=np.array([Trap()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    assert "Python objects" in refusal(write("a.toml", f'{SOFTMAX}data = "{name}"'))
    assert not Path("unpickled").exists()


WRONG = {
    'data = "none.npy"': "cannot read none.npy",
    'data = "a.txt"': "FILE.npy",
    'data = "both.npz:weight"': "did you mean 'weights'?",
    'data = "a.npy"\nshape = "3x2"': "has the shape (2, 3)",
    'data = "a.npy"\ndtype = "QASYMM8"': "whole numbers",
    'data = "cut.npy"': "damaged",
    'data = "a.npy"\nvalues = "small"': "not both",
    'data = "[1,2]"\nshape = "3"': "2 values",
}


@pytest.mark.parametrize("fields", WRONG)
def test_bad_data_is_refused_before_the_run(fields, write, refusal):
    np.save("a.npy", A / 4)
    np.savez("both.npz", weights=A)
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    message = refusal(write("a.toml", SOFTMAX + fields))
    assert "a.toml, table 1" in message
    assert WRONG[fields] in message


def test_arrays_that_hold_no_numbers_or_cannot_be_unpacked(write, refusal):
    np.save("words.npy", np.array(["a"]))
    np.savez("locked.npz", x=np.ones(4, np.float32))
    archive = bytearray(Path("locked.npz").read_bytes())
    archive[archive.index(b"PK\1\2") + 8] |= 1  # the flag of an encrypted member
    Path("locked.npz").write_bytes(archive)
    for data in ("words.npy", "locked.npz", "~no-such-user/x.npy"):
        assert data in refusal(write("cases.toml", f'[[cases]]\nop = "softmax"\ndata = "{data}"'))
