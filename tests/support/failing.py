"""Making one call of the system fail, whichever it is."""

import contextlib
import itertools
from unittest import mock


class Killed(BaseException):
    """Stands for SIGKILL."""


@contextlib.contextmanager
def failing(call_number, failure, functions):
    """`functions` are (module, name). Gives a list, which holds the failure once it has happened."""
    calls, happened = itertools.count(), []

    def sometimes_failing(function):
        def call(*arguments):
            if next(calls) == call_number:
                happened.append(failure)
                raise failure
            return function(*arguments)

        return call

    with contextlib.ExitStack() as patches:
        for module, name in functions:
            patches.enter_context(mock.patch.object(module, name, sometimes_failing(getattr(module, name))))
        patches.enter_context(contextlib.suppress(Killed))
        yield happened
