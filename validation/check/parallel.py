"""Runs the parts of a large case on this process's share of the cores.

Threads will do, since numpy and torch let go of the interpreter's lock while they compute.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from kernelproof.device_impl.runtime.processes import own_cores

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")
_RECYCLED_BYTES = 31 << 20


def in_parallel(function: Callable[[_Part], _Result], parts: Iterable[_Part]) -> Iterator[_Result]:
    """`map`, which works only a few parts ahead of its reader, so that memory stays bounded."""
    parts = iter(parts)
    first, count = list(islice(parts, 2)), own_cores()
    if len(first) < 2:
        with threadpool_limits(count, "blas"):
            results = list(map(function, first))
        yield from results
        return
    # glibc recycles blocks up to the largest that was ever freed. It maps larger ones afresh, and
    # their page faults would cost more than the arithmetic on them.
    np.empty(_RECYCLED_BYTES, np.uint8)
    pending: deque[Future[_Result]] = deque()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
        try:
            for part in chain(first, parts):
                pending.append(pool.submit(function, part))
                if len(pending) > 2 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
