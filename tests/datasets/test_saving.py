from pathlib import Path

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.fixtures.files.saving import save_cases

THREE, FIVE = "softmax shape=3 dtype=F32", "softmax shape=5 dtype=F32 data=[1,2,-inf,1e20,nan]"


@pytest.mark.parametrize(
    "held",
    [
        '# Ours.\r\n[[cases]]\r\nop = "softmax"  # no newline follows\r\nshape = ["3", "4"]',
        'cases = [{op = "softmax", shape = ["3", "4"]}]\n',
    ],
)
def test_loses_and_repeats_nothing(held, write, listed):
    dataset = write("a.toml", held)
    assert save_cases(dataset, [THREE, FIVE, FIVE], "found today") == 1
    assert save_cases(dataset, [FIVE]) == 0
    assert listed(dataset) == [THREE, "softmax shape=4 dtype=F32", FIVE]
    assert Path(dataset).read_bytes().decode().startswith(held.removesuffix("]\n"))


def test_keeps_the_cases_of_an_op_that_is_not_loaded():
    assert save_cases("a.toml", ["someones_op shape=3"]) == 1
    assert save_cases("a.toml", ["someones_op shape=3", THREE]) == 1
    assert Path("a.toml").read_text().count("someones_op") == 1


def test_data_is_found_from_the_new_file(listed):
    np.save("x.npy", np.ones(3, "f4"))
    save_cases("new/folder/a.toml", [f"{THREE} data=x.npy"])
    assert listed("new/folder/a.toml") == [f"{THREE} data=x.npy"]


@pytest.mark.parametrize(
    ("name", "held"), [("a.toml", "[[cases"), ("a.toml", "[x]"), ("a.csv", "")]
)
def test_leaves_alone_what_is_no_toml_dataset(name, held, write):
    with pytest.raises(kp.UsageError, match=name):
        save_cases(write(name, held), [THREE])
    assert Path(name).read_text() == held
