"""The folder's size on saved shop and catalogue pages, beside gzip of each page."""

import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .crawl import FLAGS
from .measure import CRAWLCACHE, ROOT, beside, cost_of, megabytes_in, print_table
from .sites import serve

DATA = Path(os.environ.get("CRAWLCACHE_PAGES", ROOT.parent / "shared/data/extraction"))


def saved_sites() -> dict[str, list[dict[str, Any]]]:
    """Each site's pages, as `url`, `html` and `expected`."""
    files = sorted(DATA.glob("*.jsonl.zst"))
    if not files:
        print(f"\nNo saved pages in {DATA}; set CRAWLCACHE_PAGES to a folder of them.")
    lines = {
        path.name.split(".")[0]: subprocess.check_output(["zstd", "-dc", path]).splitlines() for path in files
    }
    return {name: [json.loads(line) for line in site] for name, site in lines.items()}


def run() -> None:
    sites = {name: pages for name, pages in saved_sites().items() if len(pages) >= 100}
    if not sites:
        return
    gzipped = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        cache, urls = Path(scratch, "cache"), Path(scratch, "urls")
        for name, pages in sites.items():
            root = Path(scratch, name)
            root.mkdir()
            for number, page in enumerate(pages):
                (root / f"{number}.html").write_bytes(page["html"].encode())
                gzipped += len(gzip.compress(page["html"].encode(), 6)) / 1e6
            with serve(root) as base:
                urls.write_text("\n".join(f"{base}{number}.html" for number in range(len(pages))))
                cost_of([CRAWLCACHE, f"--url-list={urls}", f"--cache={cache}", "-sp", "-das", *FLAGS])
        listing = subprocess.check_output([CRAWLCACHE, "ls", "--status=200", f"--cache={cache}"])
        ours = megabytes_in(cache)
    row = [str(len(sites)), str(len(listing.splitlines())), f"{ours:.2f}", beside(ours, gzipped)]
    print_table("Saved pages: MB on disk", ["Sites", "Pages", "Whole folder", "Each page in gzip -6"], [row])
