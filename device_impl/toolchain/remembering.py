"""Keeps what a driver has built, or why it could not, for the life of the driver."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.errors import Unsupported

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """Like `functools.cache`, but keeps failures too, so that no case repeats a failed build."""

    @wraps(method)
    def once(self: object, *args: Any) -> Any:
        results = vars(self).setdefault("_remembered", {})
        key = (method, *args)
        if key not in results:
            try:
                results[key] = method(self, *args), None
            except (Fault, Unsupported) as error:
                results[key] = None, error
        value, failure = results[key]
        if failure:
            raise failure.with_traceback(None)
        return value

    return cast(Method, once)
