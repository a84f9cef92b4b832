import sys
from importlib import import_module

BENCHMARKS = [
    "crawl",
    "saved-pages",
    "scale",
    "views",
    "folder",
    "clients",
    "opening",
    "floors",
    "wide",
    "growth",
    "remote",
    "stores",
    "pages",
    "extraction",
    "extraction-public",
    "extraction-scale",
    "proxy",
    "transfer",
    "limits",
]

names = sys.argv[1:] or BENCHMARKS
if unknown := set(names) - {*BENCHMARKS, "soak", "plot"}:
    sys.exit(f"unknown benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}, soak and plot")
for name in names:
    import_module(f"bench.{name.replace('-', '_')}").run()
