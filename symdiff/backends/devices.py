"""Find the printer of a device. It is imported on first use, since it loads Numba."""

from __future__ import annotations

import importlib
from typing import Any

DEVICES = ("cpu", "cuda")


def printer_for(device: str) -> Any:
    """A module with `choose_target(dtype, chains)` and `print_stepper(program, target)`."""
    return importlib.import_module(f"symdiff.backends.{device}")
