"""Run a command, and turn whatever happens into output and an exit code."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import warnings
from collections.abc import Sequence

from symdiff.cli import options
from symdiff.cli.status import Status
from symdiff.errors import DivergenceError, SymdiffError

# The library's remedies name Python's arguments.
_AS_OPTIONS = [
    (r' on_divergence="flag".*', ""),
    (r'\bscheme="([\w-]+)"', r"--scheme \1"),
    (r"let design\(\) choose sigma", "choose another --sigma"),
    (r"\bstop=", "--stop"),
    (r"\b(step|burn|save|max)_(size|in|every|time|evaluations)\b", r"--\1-\2"),
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv`, by default the process's own arguments, and return the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow encoding has no 𝒜
    arguments = options.parse(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            from symdiff.cli.commands import answer

            result = answer(arguments)
        print(json.dumps(result.data, allow_nan=False) if arguments.json else result.text, flush=True)
        return result.status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return Status.BROKEN_PIPE
    except KeyboardInterrupt:
        _tell("error", "interrupted.")
        return Status.INTERRUPTED
    except (DivergenceError, OSError) as error:
        _tell("error", error)
        return Status.FAILED
    except SymdiffError as error:
        _tell("error", error)
        return Status.BAD_INPUT
    except Exception as error:  # Python's own exit code, 1, would read as "refuted"
        if sys.flags.dev_mode:
            raise
        _tell("internal error", f"{type(error).__name__}: {error}. PYTHONDEVMODE=1 shows the traceback.")
        return Status.INTERNAL_ERROR


def _tell(kind: str, message: object) -> None:
    text = str(message)
    for pattern, option in _AS_OPTIONS:
        text = re.sub(pattern, option, text)
    print(f"symdiff: {kind}: {text}", file=sys.stderr)
