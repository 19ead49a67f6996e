"""Send a kernel and its data once to every Dask worker, those that join or restart during the run included."""

from __future__ import annotations

from distributed import Worker, WorkerPlugin

from symdiff.backends.launch import Launch
from symdiff.runtime import remote


class InstallLaunch(WorkerPlugin):
    """Unlike scattered data, a plugin survives the loss of any worker and does not draw tasks towards one."""

    def __init__(self, token: str, launch: Launch) -> None:
        self.token = token
        self.launch = launch

    def setup(self, worker: Worker) -> None:
        remote.installed[self.token] = self.launch

    def teardown(self, worker: Worker) -> None:
        remote.installed.pop(self.token, None)
