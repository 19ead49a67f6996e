"""Stop work at a deadline, from any thread, even if it is deep inside SymPy."""

from __future__ import annotations

import ctypes
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable

_RETRY_SECONDS = 0.05
_RESEND_SECONDS = 0.5
_worker = threading.local()


class _Expired(BaseException):
    """Not an Exception, so that no handler on the way up swallows it."""


def seconds_left() -> float:
    """For compiled code that cannot be interrupted, and so must watch the time itself."""
    return max(getattr(_worker, "end", math.inf) - time.monotonic(), 0.0)


def run_until(work: Callable[[], None], seconds: float) -> bool:
    """Run `work` on a thread of its own, and say whether it finished in time. Its errors are raised here."""
    errors: list[Exception] = []
    finished = threading.Event()
    # Held while the thread is interrupted, so that the exception cannot arrive after the work has ended.
    leaving = threading.Lock()

    def guarded() -> None:
        try:
            _worker.end = time.monotonic() + seconds
            try:
                work()
            except Exception as error:
                errors.append(error)
            with leaving:
                finished.set()
        except _Expired:
            finished.set()

    def interrupt() -> None:
        with leaving:
            if finished.is_set():
                return
            is_sent = _can_interrupt(worker)
            if is_sent:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(worker.ident or 0), ctypes.py_object(_Expired)
                )
        # Python drops an exception that arrives in a callback of the garbage collector, so one may not be enough.
        retry = threading.Timer(_RESEND_SECONDS if is_sent else _RETRY_SECONDS, interrupt)
        retry.daemon = True
        retry.start()

    worker = threading.Thread(target=guarded, name="symdiff-prover", daemon=True)
    worker.start()
    try:
        in_time = finished.wait(min(seconds, threading.TIMEOUT_MAX))
    finally:
        interrupt()
    if in_time and errors:
        raise errors[0]
    return in_time


def _can_interrupt(thread: threading.Thread) -> bool:
    """An import that is cut short can leave a module unusable, and an exception in a finaliser is lost."""
    frame = sys._current_frames().get(thread.ident or 0)
    codes = [frame.f_code for frame, _ in traceback.walk_stack(frame)] if frame else []
    return not any(
        "importlib" in code.co_filename or "weakref" in code.co_filename or code.co_name == "__del__" for code in codes
    )
