"""The exit codes."""

import enum


class Status(enum.IntEnum):
    SUCCESS = 0
    REFUTED = 1
    BAD_INPUT = 2  # as in argparse
    UNDECIDED = 3
    FAILED = 4
    INTERNAL_ERROR = 70
    INTERRUPTED = 130
    BROKEN_PIPE = 141
