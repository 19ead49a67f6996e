"""Send a kernel and its data once to every Dask worker, those that join or restart during the run included."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from concurrent.futures import wait
from typing import Any

from distributed import Worker, WorkerPlugin

from symdiff.backends.launch import Launch
from symdiff.runtime import remote

_REMOVAL_SECONDS = 0.5


class InstallLaunch(WorkerPlugin):
    """Unlike scattered data, a plugin survives the loss of any worker and does not draw tasks towards one."""

    def __init__(self, token: str, launch: Launch) -> None:
        self.token = token
        self.launch = launch

    def setup(self, worker: Worker) -> None:
        remote.installed[self.token] = self.launch

    def teardown(self, worker: Worker) -> None:
        remote.installed.pop(self.token, None)


@contextlib.contextmanager
def installed_on_workers(client: Any, token: str, launch: Launch) -> Iterator[None]:
    async def remove() -> None:
        await client.unregister_worker_plugin(token)

    client.register_plugin(InstallLaunch(token, launch), name=token)
    try:
        yield
    finally:
        # Wait, or a client that closes next would leave the data on the workers. But wait only briefly, and ignore
        # a failure: a busy or dead worker must neither hold up Ctrl-C nor lose the result.
        wait([asyncio.run_coroutine_threadsafe(remove(), client.loop.asyncio_loop)], _REMOVAL_SECONDS)
