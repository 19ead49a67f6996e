"""How much a formula may ask for. SymPy evaluates numbers as it meets them, so a short text can mean endless work."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator

from symdiff.errors import ArgumentError

MAX_LENGTH = 5000
MAX_DEPTH = 50
MAX_EXPONENT = 1000
MAX_DECADES = 300
MAX_DIGITS = 1000
READING_SECONDS = 5
DERIVING_SECONDS = 30

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which is the limit."
OUT_OF_RANGE = f"is out of range. A number must be 0, or from 1e-{MAX_DECADES} to 1e{MAX_DECADES} in size."


class FormulaError(ArgumentError):
    """Text that cannot be read as a formula."""


class _OutOfTime(BaseException):
    """Not an Exception, which SymPy might catch."""


@contextlib.contextmanager
def time_limit(seconds: float, task: str) -> Iterator[None]:
    """The backstop for what the other limits miss. It counts processor time, so a busy machine changes nothing."""
    if sys.platform == "win32":  # it has no timer signals
        yield
        return

    def expire(*_: object) -> None:
        raise _OutOfTime

    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    except _OutOfTime:
        raise FormulaError(
            f"{task} takes more than {seconds:g} s, which is the limit. Use simpler numbers or a smaller formula."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
