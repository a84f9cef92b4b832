"""The `crawlcache` command."""

import signal
import sys

from ._native import run_command


def main() -> None:
    # Python's handler would only run once the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(sys.argv[1:]))


if __name__ == "__main__":
    main()
