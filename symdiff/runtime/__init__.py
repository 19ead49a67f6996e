"""Everything between a generated kernel and a `Run`: rounds, threads, executors, statistics and files."""

from symdiff.runtime.run import Run

__all__ = ["Run"]
