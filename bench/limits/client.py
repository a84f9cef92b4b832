"""`client ADAPTER FOLDER URL`: streams a reply through a Python adapter, and says what the cache did."""

import asyncio
import sys

import crawlcache


async def by_aiohttp(cache: crawlcache.Cache, url: str) -> int:
    import aiohttp

    middlewares = [crawlcache.aiohttp.middleware(cache)]
    async with aiohttp.ClientSession(middlewares=middlewares) as session, session.get(url) as response:
        return sum([len(piece) async for piece in response.content.iter_any()])


def download(adapter: str, cache: crawlcache.Cache, url: str) -> int:
    if adapter == "aiohttp":
        return asyncio.run(by_aiohttp(cache, url))
    if adapter == "httpx":
        with crawlcache.httpx.CachedClient(cache).stream("GET", url) as response:
            return sum(map(len, response.iter_raw()))
    if adapter == "curl_cffi":
        return sum(map(len, crawlcache.curl_cffi.CachedSession(cache).get(url, stream=True).iter_content()))
    return sum(map(len, crawlcache.requests.CachedSession(cache).get(url, stream=True).iter_content(1 << 20)))


if __name__ == "__main__":
    adapter, folder, url = sys.argv[1:]
    with crawlcache.Cache(folder) as cache:
        size = download(adapter, cache, url)
        stats = cache.stats()
        print(f"{size // 1_000_000} MB, {stats['entries']} stored;", stats["counters"])
