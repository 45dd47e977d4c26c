"""How a check can end."""

from enum import StrEnum


class Outcome(StrEnum):
    """The verdict on one kernel for one case."""

    PASSED = "passed"
    MISMATCH = "mismatch"
    UNWRITTEN = "unwritten"
    OUT_OF_BOUNDS = "out_of_bounds"
    INPUT_MODIFIED = "input_modified"
    UNSTABLE = "unstable"
    RACE = "race"
    UNINITIALIZED = "uninitialized"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    BUILD_FAILED = "build_failed"
    ADAPTER_ERROR = "adapter_error"
    REFERENCE_DISPUTED = "reference_disputed"
    KNOWN_FAILURE = "known_failure"
    UNSUPPORTED = "unsupported"
    UNAVAILABLE = "unavailable"
    LEFT_OUT = "left_out"

    @property
    def ran(self) -> bool:
        return self not in (Outcome.UNSUPPORTED, Outcome.UNAVAILABLE, Outcome.LEFT_OUT)

    @property
    def failed(self) -> bool:
        return self.ran and self not in (Outcome.PASSED, Outcome.KNOWN_FAILURE)


class Skip(StrEnum):
    """Why a check did not run, where that can fail the run. Missing hardware never does."""

    DECLINED = "declined"
    NO_COMPILER = "no_compiler"
    GIVEN_UP = "given_up"
    OUT_OF_MEMORY = "out_of_memory"


class Level(StrEnum):
    """Which estimated limits a pass has met. In F32 and F64 the two are one, which is `STRICT`."""

    LENIENT = "lenient"
    """Any step may round to the tensors' type."""
    STRICT = "strict"
    """The steps are taken in F32, and only the results are rounded to the tensors' type."""
