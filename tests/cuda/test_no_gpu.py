import sys
from types import SimpleNamespace

import numba
import pytest

import symdiff as sd
from symdiff.compiler import Plan
from tests.cuda.cases import heavy_tail


@pytest.fixture(autouse=True)
def without_the_simulator(monkeypatch):
    monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 0)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(sd.SymdiffError, match=r'NVIDIA GPU.*device="cpu".*pip install.*cuda'):
        sd.compile(heavy_tail(), device="cuda")


def test_a_missing_driver_is_named_and_nothing_falls_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", SimpleNamespace())
    absent = SimpleNamespace(is_available=lambda: False, cuda_error=lambda: "\nno driver was found.\n")
    monkeypatch.setitem(vars(numba), "cuda", absent)
    with pytest.raises(sd.SymdiffError, match=r"NVIDIA GPU.*here: no driver was found\. Without"):
        sd.compile(heavy_tail(), device="cuda")
    unpickled = sd.Simulator(Plan(heavy_tail(), device="cuda"))
    with pytest.raises(sd.SymdiffError, match="no driver was found"):
        unpickled.run([0, 0], step_size=0.1, steps=1, params={"c": 5})
