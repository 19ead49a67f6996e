import pytest

from symdiff.backends import cache
from tests.compiler import emulator


@pytest.fixture
def emulated(monkeypatch):
    """Run kernels as plain Python."""
    monkeypatch.setattr(cache, "load", emulator.load)
