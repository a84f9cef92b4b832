"""What the Python adapters cannot go below: the library's own work, and zstd's."""

import asyncio
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiohttp
import zstandard

import crawlcache
from crawlcache.adapter import Adapter
from crawlcache.aiohttp import _replay

from .clients import microseconds_each
from .measure import print_table
from .sites import POSTGRESQL, PYTHON, serve
from .workloads import huge_page


def aiohttp_alone(urls: Sequence[str]) -> float:
    """With a middleware that has every reply at hand."""

    async def read_all() -> None:
        async with aiohttp.ClientSession(middlewares=[answer]) as session:
            for url in urls:
                async with session.get(url) as response:
                    await response.read()

    async def answer(request: aiohttp.ClientRequest, _: Any) -> aiohttp.ClientResponse:
        return _replay(hits[str(request.url)], request)

    with tempfile.TemporaryDirectory() as folder, crawlcache.Cache(folder) as cache:
        session, adapter = crawlcache.requests.CachedSession(cache), Adapter(cache)
        assert all(session.get(url).ok for url in urls)
        hits: Any = {url: adapter.lookup(("GET", url, dict(session.headers), b"", None)) for url in urls}
        return microseconds_each(len(urls), lambda: asyncio.run(read_all()))[0]


def zstd_alone(pages: Sequence[bytes], dictionary: bytes, level: int) -> float:
    known = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_RAWCONTENT)
    frames = list(map(zstandard.ZstdCompressor(level, known).compress, pages))
    decode = zstandard.ZstdDecompressor(known).decompress
    return microseconds_each(len(pages), lambda: sum(len(decode(frame)) for frame in frames))[0]


def run() -> None:
    rows = []
    for site in [POSTGRESQL, PYTHON]:
        pages = [Path(site.root, page).read_bytes() for page in site.pages()]
        decoding = zstd_alone(pages, b"".join(random.Random(1).sample(pages, 48))[: 1 << 20], 6)
        with serve(site.root) as base:
            rows.append(
                [site.name, f"{decoding:.0f}", f"{aiohttp_alone([base + it for it in site.pages()]):.0f}"]
            )
    rows.append(["20 MB page", f"{zstd_alone([huge_page(0)], b'', 3):,.0f}", ""])
    print_table("Floors: CPU microseconds for a page", ["Pages", "zstd's decoding", "aiohttp itself"], rows)
