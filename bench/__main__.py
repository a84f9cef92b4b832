import sys

from . import crawl, saved_pages, scale

BENCHMARKS = {"crawl": crawl.run, "saved-pages": saved_pages.run, "scale": scale.run}

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"unknown benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
for name in names:
    BENCHMARKS[name]()
