"""The CUDA back end. Printing needs neither a GPU nor numba-cuda; only running what was printed does."""

from symdiff.backends.cuda.dialect import choose_target, print_stepper

__all__ = ["choose_target", "print_stepper"]
