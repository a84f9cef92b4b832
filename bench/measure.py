"""Measuring commands and folders, and printing tables."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
CRAWLCACHE = str(ROOT / "target/release/crawlcache")


@dataclass(frozen=True, order=True)
class Cost:
    cpu: float
    peak_megabytes: float


def cost_of(command: Sequence[str]) -> Cost:
    """CPU seconds of all threads, and peak memory."""
    with tempfile.NamedTemporaryFile() as peak, tempfile.TemporaryFile() as log:
        # A direct child's peak would start at this process's own size.
        timed = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *command]
        process = subprocess.Popen(timed, stdout=log, stderr=log, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        # A crawl of a real site exits with 4 for a folder that the server refuses to list.
        if os.waitstatus_to_exitcode(status) not in (0, 4):
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-2000:].decode(errors='replace')}")
        return Cost(usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024 / 1e6)


def megabytes_in(folder: Path) -> float:
    """Allocated space, folders included."""
    return sum(path.stat().st_blocks for path in [folder, *folder.rglob("*")]) * 512 / 1e6


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [columns, ["---"] * len(columns), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)


def beside(ours: float, peer: float, digits: int = 2) -> str:
    """A peer's figure, and how many times ours it is."""
    return f"{peer:.{digits}f} ({peer / ours:.2f}×)"
