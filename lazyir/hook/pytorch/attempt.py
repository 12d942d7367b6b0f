"""A failure of lazyir's own must not cost the program a call, repeat one, or become its exception."""

import re
from collections.abc import Callable, Iterator
from typing import Any

_MARKS = re.compile(
    r", scope=[^,]*\{lazyir[^,]*(, location=[^,]*)?|^Scope: .*\{lazyir.*\n|(?<=\nFrames:\n)(  .*\n)+", re.M
)
"""What torch-xla adds to an error about a node only because that was traced under a watch."""


class DeviceFailed(BaseException):
    """One of the program's executions failed, which the device tells only the first who waits for it.

    That error belongs to the program, so it has to get past every `except Exception`.
    """

    def __init__(self, error: Exception) -> None:
        self.error = error


class Attempt:
    """One call of the program's. It keeps no exception, whose traceback would keep the program's tensors alive."""

    __slots__ = ("_made", "_raised", "args", "function", "kwargs", "result")

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self._made = self._raised = False

    def __call__(self) -> Any:
        self._made = self._raised = True
        self.result = self.function(*self.args, **self.kwargs)
        self._raised = False
        return self.result

    def through(self, watch: "Watch", failed: Callable[[Exception], None]) -> Any:
        """The call's outcome. `watch` may make the call, and whatever else it raises goes to `failed`.

        It may instead return a generator, and the call is made while that is suspended. This keeps frames off the
        stack, all of which torch-xla copies into each node.
        """
        try:
            for _ in watch(self) or ():
                self._made = self._raised = True
                self.result = self.function(*self.args, **self.kwargs)
                self._raised = False
        except DeviceFailed as failure:
            raise failure.error from None
        except Exception as error:
            if self._raised:
                error.args = tuple(_MARKS.sub("", x) if type(x) is str and "{lazyir" in x else x for x in error.args)
                raise
            failed(error)
        return self.result if self._made else self()


Watch = Callable[[Attempt], Iterator[None] | None]
