"""Join a model, the compiler and the runtime."""

from symdiff.simulator.simulator import Simulator, compile

__all__ = ["Simulator", "compile"]
