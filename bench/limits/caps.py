"""Runs a command under a cap on memory and time."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..measure import ROOT

SECONDS = 30


@dataclass
class Outcome:
    said: str
    seconds: float
    peak_megabytes: float

    def shows(self, expected: str) -> bool:
        return re.search(expected, self.said, re.DOTALL) is not None


def capped(command: list[str], megabytes: int, visit: Callable[[str], str] | None = None) -> Outcome:
    """If the command is a server, `visit` gets its URL and tells what it answered."""
    with tempfile.NamedTemporaryFile() as peak, tempfile.TemporaryFile() as log:
        # This only protects the machine: it also counts memory that is reserved and never used.
        guard = ["prlimit", f"--data={(2 * megabytes + 1000) * 1_000_000}"]
        timed = [
            "/usr/bin/time",
            "-qf%M",
            f"-o{peak.name}",
            "timeout",
            "--foreground",
            "-sKILL",
            str(SECONDS),
        ]
        began, said = time.monotonic(), ""
        pipes = {"stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen([*timed, *guard, *command], **pipes, cwd=ROOT, process_group=0) as process:
            if visit:
                try:
                    said = visit(json.loads(process.stdout.readline())["url"])
                except OSError as error:
                    said = repr(error)
                finally:
                    os.killpg(process.pid, signal.SIGINT)
            size = len(start := process.stdout.read(10_000))
            while piece := process.stdout.read(1 << 20):
                size += len(piece)
        log.seek(0)
        said += (log.read() + start).decode(errors="replace") + f"\nprinted {size // 1_000_000} MB"
        is_ended = process.returncode > 128 or "panicked" in said
        said = f"exit {process.returncode}" if is_ended else said
        return Outcome(said, time.monotonic() - began, int(peak.read()) * 1024 / 1e6)
