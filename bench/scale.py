"""A hit and an opening at 10,000 entries and at a million."""

import subprocess

from .measure import ROOT, print_table


def run() -> None:
    command = ["cargo", "run", "--quiet", "--release", "--package=crawlcache", "--example=scale"]
    command.append("target/bench/scale")
    lines = [line.split() for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines()]
    rows = [[f"{int(size):,}", f"{float(hit):.1f}", f"{float(opening):.0f}"] for size, hit, opening in lines]
    print_table("Scale: microseconds", ["Entries", "Hit", "Opening"], rows)
