"""Run the command line as `python -m symdiff`."""

import sys

from symdiff.cli import main

if __name__ == "__main__":
    sys.exit(main())
