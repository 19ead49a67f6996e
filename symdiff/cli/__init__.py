"""The `symdiff` command. `options` lists what it accepts, `problem` reads the model, and `commands` does the work."""

from symdiff.cli.program import main

__all__ = ["main"]
