"""The engine on each store, with no client library, at a size and at ten times that."""

import os
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import crawlcache
from crawlcache.adapter import Adapter
from testbed.redis import Redis
from testbed.s3 import S3

from .clients import microseconds_each
from .measure import print_table
from .workloads import WORKLOADS, Workload

Costs = tuple[float, float]


def through_engine(location: str, workload: Workload, bodies: list[bytes]) -> Costs:
    numbers = workload.numbers(len(bodies))
    requests = [("GET", f"http://{workload.path(number)}", (), b"", None) for number in numbers]
    with crawlcache.Cache(location) as cache:
        adapter = Adapter(cache)

        def store() -> None:
            for request, number in zip(requests, numbers, strict=True):
                fetch = adapter.lookup(request)
                fetch.answered(200, "OK", "HTTP/1.1", {"Content-Type": workload.content_type})
                fetch.finish(bodies[number])
            cache.flush()

        [miss] = microseconds_each(len(bodies), store, rounds=1)
        random.Random(1).shuffle(requests)
        # The S3 server takes 40 ms to send a page, as it holds back its last packet.
        sample = requests[:100] if location.startswith("s3:") else requests
        read = lambda: sum(len(adapter.lookup(request).body) for request in sample)  # noqa: E731
        return microseconds_each(len(sample), read, rounds=2)[0], miss


def as_files(folder: Path, bodies: list[bytes]) -> Costs:
    """The floor: no key, headers, checksum or compression."""
    folder.mkdir()
    paths = [folder / str(number) for number in range(len(bodies))]
    [miss] = microseconds_each(len(bodies), lambda: list(map(Path.write_bytes, paths, bodies)), rounds=1)
    random.Random(1).shuffle(paths)
    read = lambda: sum(len(path.read_bytes()) for path in paths)  # noqa: E731
    return microseconds_each(len(bodies), read, rounds=3)[0], miss


def rows_of(workload: Workload) -> Iterator[tuple[str, list[Costs]]]:
    bodies = [workload.body(number) for number in range(10 * workload.count)]
    sizes = [bodies[: workload.count], bodies]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, s3 = stack.enter_context(Redis()), stack.enter_context(S3())
        stack.enter_context(patch.dict(os.environ, s3.access("")[1]))
        yield "A plain file each", [as_files(scratch / uuid4().hex, size) for size in sizes]
        stores: dict[str, Callable[[str], str]] = {
            "Folder": lambda name: str(scratch / name),
            "Memory": lambda _: "memory:",
            "Redis": lambda name: redis.access(name)[0],
            "S3": lambda name: s3.access(name)[0],
        }
        for store, location in stores.items():
            # The S3 server takes milliseconds for a call.
            share = 10 if store == "S3" and workload.count > 5 else 1
            yield (
                store,
                [
                    through_engine(location(uuid4().hex), workload, size[: len(size) // share])
                    for size in sizes
                ],
            )


def run() -> None:
    columns = [dict(rows_of(workload)) for workload in WORKLOADS]
    print_table(
        "The engine: CPU microseconds for each reply, at one size and at ten times that",
        ["Store", "", *(workload.name for workload in WORKLOADS)],
        [
            [store, kind, *(" → ".join(f"{costs[index]:,.0f}" for costs in each[store]) for each in columns)]
            for store in columns[0]
            for index, kind in enumerate(["hit", "miss"])
        ],
    )
