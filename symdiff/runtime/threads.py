"""Run pieces on this process's threads."""

from __future__ import annotations

from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait

from symdiff.backends.launch import Launch
from symdiff.runtime import pace
from symdiff.runtime.piece import Outputs, Piece, Stretch, advance_piece

POLL_SECONDS = 0.1  # on some platforms Ctrl-C does not wake a wait that has no timeout


class Threads:
    """The calling thread and a pool that lives for one run, since a lasting pool would hang in a forked child."""

    targets = pace.THREADS

    def __init__(self, launch: Launch, count: int) -> None:
        self.count = count
        self._launch = launch
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Threads:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=error_type is None)

    def run(self, stretch: Stretch, jobs: list[tuple[Piece, Outputs]], is_brief: bool) -> float:
        queue = deque(jobs)
        # The caller cannot see Ctrl-C from inside the kernel, so it takes a share only of brief jobs.
        helpers = min(self.count, len(jobs)) - is_brief
        if not helpers:
            return self._drain(stretch, queue)
        self._pool = self._pool or ThreadPoolExecutor(self.count, thread_name_prefix="symdiff")
        try:
            futures = [self._pool.submit(self._drain, stretch, queue) for _ in range(helpers)]
            seconds = self._drain(stretch, queue) if is_brief else 0.0
            while wait(futures, POLL_SECONDS).not_done:
                pass
            return seconds + sum(future.result() for future in futures)
        finally:
            queue.clear()

    def _drain(self, stretch: Stretch, queue: deque[tuple[Piece, Outputs]]) -> float:
        seconds = 0.0
        while True:
            try:
                piece, out = queue.popleft()
            except IndexError:
                return seconds
            seconds += advance_piece(self._launch, stretch, piece, out)
