"""The `sparseg` command."""

import signal
import sys

from sparseg import _native


def main() -> int:
    # The command answers Ctrl-C itself, and Python's handler would not run until it is done.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["sparseg", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
