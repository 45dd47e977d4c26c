"""Stored results and replay lines rest on case ids, and on what each generator gives for a seed.

`case_ids.txt` was written by release 0.1.0: a digest of the inputs, or dashes, and then the id.
"""

import hashlib
from pathlib import Path

import kernelproof as kp
from kernelproof.fixtures.inputs import inputs_of

TEXT = Path(__file__).with_name("case_ids.txt").read_text()
RELEASED = {line[13:]: line[:12] for line in TEXT.splitlines()}


def digest(case_id):
    inputs = (t for seed in (0, 7) for t in inputs_of(kp.Case.parse(case_id), seed))
    return hashlib.sha256(b"".join(t.array.tobytes() for t in inputs)).hexdigest()[:12]


def test_released_ids_stand_for_the_same_cases():
    assert [kp.Case.parse(case_id).id for case_id in RELEASED] == list(RELEASED)


def test_released_generators_give_the_same_values():
    small = {case_id: pinned for case_id, pinned in RELEASED.items() if "-" not in pinned}
    assert {case_id: digest(case_id) for case_id in small} == small
