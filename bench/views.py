"""`ls`, `stats` and the calls behind each page of `ui`, at 10,000 entries and at a million."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

from .measure import CRAWLCACHE, ROOT, print_table

SIZES = [10_000, 1_000_000]
ROUNDS = 9
PAGE = "https://shop7.example/products/7"
COMMANDS = [
    ["ls", "--limit=1000"],
    ["ls", "--host=shop7.example", "--limit=500"],
    ["ls", PAGE],
    ["show", PAGE],
    ["stats"],
]
Jobs = dict[str, Callable[[], object]]


@contextmanager
def jobs_on(folder: str) -> Iterator[Jobs]:
    def command(*arguments: str) -> bytes:
        return subprocess.check_output([CRAWLCACHE, f"--cache={folder}", *arguments])

    def get(*paths: str) -> None:
        for path in paths:
            connection.request("GET", home.path + path[1:])
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200, path

    with tempfile.TemporaryDirectory() as files:
        for name, content in [
            ("schema", {"title": "string"}),
            ("examples", {"url": PAGE, "records": {"title": "Product 7"}}),
        ]:
            with open(f"{files}/{name}.json", "w") as file:
                json.dump(content, file)
        command(
            "extract", PAGE, "--ttl=0", f"--schema={files}/schema.json", f"--examples={files}/examples.json"
        )
    key = json.loads(command("show", PAGE, "--output=json"))[0]["key"]
    selectors = json.loads(command("selectors", "--output=json"))[0]["id"]
    pages = {
        "overview": ["/api/overview"],
        "replies": ["/api/replies"],
        "search, first stretch": ["/api/replies?q=nothing"],
        "entry": [f"/api/entry/{key}", f"/preview/{key}", f"/api/diff/{key}"],
        "snapshots": ["/api/snapshots"],
        "selectors": ["/api/selectors", f"/api/samples?site=shop7.example&id={selectors}"],
    }
    ui = [CRAWLCACHE, "ui", f"--cache={folder}", "--listen=0", "--output=json"]
    with subprocess.Popen(ui, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            home = urlsplit(json.loads(server.stdout.readline())["url"])
            connection = HTTPConnection(home.netloc)
            jobs: Jobs = {" ".join(each).replace(PAGE, "URL"): partial(command, *each) for each in COMMANDS}
            yield jobs | {f"ui: {name}": partial(get, *paths) for name, paths in pages.items()}
        finally:
            server.terminate()


def milliseconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return (time.perf_counter() - started) * 1000


def compare(folders: list[str]) -> None:
    with ExitStack() as stack:
        both = [stack.enter_context(jobs_on(folder)) for folder in folders]
        best = {}
        for name in both[0]:
            # The sizes take turns, so that a busy moment hits both.
            rounds = [[milliseconds(jobs[name]) for jobs in both] for _ in range(ROUNDS)]
            best[name] = [min(times) for times in zip(*rounds, strict=True)]
    best["ls of all, for each 10,000"] = [
        milliseconds(partial(subprocess.check_output, [CRAWLCACHE, "ls", f"--cache={folder}"]))
        * 10_000
        / size
        for folder, size in zip(folders, SIZES, strict=True)
    ]
    rows = [[name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}×"] for name, (few, many) in best.items()]
    print_table("Views: milliseconds", ["", *(f"{size:,} entries" for size in SIZES), "Ratio"], rows)


def run() -> None:
    fill = ["cargo", "run", "--quiet", "--release", "--package=crawlcache", "--example=fill"]
    with tempfile.TemporaryDirectory() as root:
        for size in SIZES:
            subprocess.run([*fill, f"{root}/{size}", str(size)], cwd=ROOT, check=True)
        compare([f"{root}/{size}" for size in SIZES])
