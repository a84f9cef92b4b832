"""The doors and the command on Redis, S3 and Apify."""

import asyncio
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import aiohttp
import clients
import program
import pytest
from origin import Answer, Origin, Tunnel, closed_port
from stores import cache_on, with_timeout

import crawlcache
from testbed.apify import Apify
from testbed.redis import Redis
from testbed.s3 import S3

ASYNC = [clients.AsyncHttpx, clients.AsyncHttpx2, clients.Aiohttp, clients.AsyncCurl, clients.ScrapyAddon]
AT_ONCE = 16
everywhere = pytest.mark.parametrize("service", [Redis, S3, Apify], indirect=True, scope="module")


@pytest.fixture(scope="module")
def service(request):
    with getattr(request, "param", Redis)() as running:
        yield running


@pytest.fixture
def store(service):
    with cache_on(service) as relay:
        yield relay


def command(*arguments):
    line = [sys.executable, "-m", "crawlcache", *arguments]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def crawl(origin, location):
    return command(origin(), f"--cache={location}", "--workers=8", "--max-reqs-per-sec=9999", "--output=json")


def serve_pages(origin, count):
    links = "".join(f'<a href="{number}.html">page</a>' for number in range(count))
    origin.answer = lambda seen: links if seen.path == "/" else f"page {seen.path}"


def hold_replies(relay, count):
    """Lets no reply through until `count` wait at once. Returns the event that says they did."""
    waiting, gathered = set(), asyncio.Event()

    async def gather():
        waiting.add(task := asyncio.current_task())
        if len(waiting) >= count:
            gathered.set()
        try:
            await asyncio.wait_for(gathered.wait(), 10)
        finally:
            waiting.discard(task)

    relay.before_reply = gather
    return gathered


def answer_through(relay, loop):
    """Makes each reply wait for a turn of `loop`, so a door that blocks it never gets one."""
    relay.before_reply = lambda: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop))


@everywhere
def test_only_the_location_changes(store, door, origin):
    first = door(crawlcache.Cache(store.location)).get(origin())
    second = door(crawlcache.Cache(store.location)).get(origin())
    assert (first.from_cache, second.from_cache, second, origin.take()) == (False, True, first, ["GET /"])
    assert [entry.body for entry in crawlcache.Cache(store.location)] == [b"GET /"]


@everywhere
def test_time_zones_do_not_move_an_expiry(store, origin, tmp_path):
    def run(zone, source):
        source = f"caches = [crawlcache.Cache(each) for each in (FOLDER, {store.location!r})]\n{source}"
        started = program.start(tmp_path / "cache", origin, source, env=os.environ | {"TZ": zone})
        return program.finish(started)[0].split()

    get = "print(*(crawlcache.requests.CachedSession(each).get(BASE, ttl=120).from_cache for each in caches))"
    assert run("EAST-14", get) == ["False"] * 2
    *were_hits, folders, stores = run("WEST+11", f"{get}; print(*(each.get(BASE).age for each in caches))")
    assert were_hits == ["True"] * 2 and 0 < float(folders) < 120 and 0 < float(stores) < 120


def test_a_store_that_hangs_fails_no_request_and_shows_no_password(store, door, origin, caplog):
    client = door(crawlcache.Cache(with_timeout(store.location, 0.3)))
    store.set_state("hanging")
    assert [client.get(origin(f"/{page}")).text for page in range(20)] == [f"GET /{n}" for n in range(20)]
    store.set_state("up")
    deadline = time.monotonic() + 20
    while not client.get(origin()).from_cache:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert caplog.text.count("no answer within 300ms") == 1
    assert "hunter2" not in caplog.text


@pytest.mark.doors(ASYNC)
def test_async_doors_never_wait_for_the_store_on_their_loop(store, door, origin, caplog):
    def answer(seen):
        if seen.headers.get("If-None-Match"):
            return Answer(status=304)
        special = {"/ban": Answer(status=429), "/login": Answer(headers=[("Set-Cookie", "id=" + "a1" * 16)])}
        return special.get(seen.path, Answer(headers=[("ETag", '"1"')]))

    origin.answer = answer
    client = door(crawlcache.Cache(store.location))
    answer_through(store, clients.LOOP)
    got = [client.get(origin()), client.get(origin("/ban"))]
    door.flush()
    got.append(client.get(origin()))
    with crawlcache.control(refresh=True):
        got.append(client.get(origin()))
    client.post(origin("/login"), "user=ann&password=secret")
    got.append(client.get(origin()))
    door.clients.pop().close()
    store.before_reply = None
    assert [each.info.outcome for each in got] == ["miss", "miss", "hit", "revalidated", "miss"]
    door.flush()
    assert "no answer" not in caplog.text


@pytest.mark.parametrize("service", [Apify], indirect=True, scope="module")
@pytest.mark.doors(ASYNC)
def test_async_doors_look_up_many_requests_at_once(store, door, origin):
    urls = [origin(f"/{page}") for page in range(AT_ONCE)]
    door(crawlcache.Cache(store.location)).get_all(urls)
    client = door(crawlcache.Cache(store.location))
    gathered = hold_replies(store, AT_ONCE)
    assert all(got.from_cache for got in client.get_all(urls))
    assert gathered.is_set()


@pytest.mark.parametrize("reactor", ["asyncioreactor.AsyncioSelectorReactor", "selectreactor.SelectReactor"])
@pytest.mark.parametrize("service", [Apify], indirect=True, scope="module")
def test_a_spider_looks_up_many_requests_at_once_on_any_reactor(store, origin, reactor, tmp_path):
    serve_pages(origin, 2 * AT_ONCE)
    settings = {
        "ADDONS": {"crawlcache.scrapy.Addon": 100},
        "CRAWLCACHE_DIR": store.location,
        "TWISTED_REACTOR": f"twisted.internet.{reactor}",
    }
    with crawlcache.requests.CachedSession(store.location) as session:
        session.get(origin())
    # The first calls are the opening and the start page.
    calls = iter(range(2))
    gathered, gather = hold_replies(store, AT_ONCE), store.before_reply
    store.before_reply = lambda: gather() if next(calls, None) is None else asyncio.sleep(0)
    spider = [sys.executable, Path(clients.__file__).with_name("spider.py"), origin(), json.dumps(settings)]
    done = subprocess.run(spider, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert len(json.loads(done.stdout)["titles"]) == 2 * AT_ONCE + 1
    assert gathered.is_set() and "no answer" not in done.stderr


@everywhere
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_parent_and_child_both_go_on_after_a_fork(store, origin):
    cache = crawlcache.Cache(store.location)

    def from_cache(*paths):
        with crawlcache.requests.CachedSession(cache) as session:
            return [session.get(origin(path)).from_cache for path in paths]

    def in_child():
        assert from_cache(*["/before"] * 50, "/child") == [True] * 50 + [False]

    from_cache("/before")
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    assert from_cache(*["/before"] * 50, "/parent") == [True] * 50 + [False]
    child.join(30)
    assert (child.exitcode, from_cache("/child", "/parent")) == (0, [True, True])
    assert not any(name.startswith("fault") for name in cache.counts())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_worker_process_neither_blocks_its_loop_nor_loses_its_pages(store, origin):
    async def fetch():
        cache = crawlcache.Cache(with_timeout(store.location, 30))
        async with aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(cache)]) as session:
            response = await session.get(origin())
            await response.read()
        read.set()
        return cache

    def hold_writes(seen):
        store.before_reply = lambda: asyncio.to_thread(read.wait, 60)
        return "page"

    context = multiprocessing.get_context("fork")
    read, kept, origin.answer = context.Event(), [], hold_writes
    worker = context.Process(target=lambda: kept.append(asyncio.run(fetch())))
    worker.start()
    was_read = read.wait(10)
    read.set()
    worker.join(30)
    store.before_reply = None
    assert was_read and crawlcache.Cache(store.location).get(origin()).body == b"page"


def test_four_crawlers_on_one_redis_fetch_each_page_once(store, origin):
    serve_pages(origin, 200)
    crawlers = [crawl(origin, store.location) for _ in range(4)]
    totals = [json.loads(crawler.communicate()[0])["stats"] for crawler in crawlers]
    assert [total["hits"] + total["misses"] for total in totals] == [201] * 4
    assert Counter(Counter(origin.take()).values()) == {1: 202}


def test_a_crawler_that_is_killed_with_a_lease_stalls_nobody_for_long(store, origin):
    asked, killed = threading.Event(), threading.Event()
    origin.answer = lambda seen: (asked.set(), killed.wait(30), "page")[-1]
    with command("get", origin(), "--cache", store.location) as victim:
        assert asked.wait(30)
        victim.kill()
    killed.set()
    start = time.monotonic()
    assert crawlcache.requests.CachedSession(store.location).get(origin()).text == "page"
    assert 1 < time.monotonic() - start < 10


@everywhere
def test_the_crawler_looks_up_many_pages_at_once_and_every_command_works(store, origin):
    def run(*arguments):
        out, error = (process := command(*arguments, f"--cache={store.location}")).communicate()
        assert process.returncode == 0 and "hunter2" not in out + error, error
        return out

    serve_pages(origin, 64)
    crawl(origin, store.location).communicate()
    origin.take()
    waiting, most = set(), 0

    async def linger():
        nonlocal most
        waiting.add(task := asyncio.current_task())
        most = max(most, len(waiting))
        await asyncio.sleep(0.1)
        waiting.discard(task)

    store.before_reply = linger
    assert json.loads(crawl(origin, store.location).communicate()[0])["stats"]["hits"] == 65
    assert most >= AT_ONCE and not origin.take()
    store.before_reply = None

    assert run("get", origin("/1.html"), "--mode=offline") == "page /1.html"
    assert len(run("ls", "/1*").splitlines()) == 11
    assert "page /1.html" in run("show", origin("/1.html"))
    assert "parameter a" in run("explain", origin("/1.html?a=1"))
    assert "66 hit" in run("stats")
    assert "0 damaged" in run("verify")
    assert "Removed 11 replies" in run("rm", "/1*")
    assert "55 expired" in run("gc", "--expired", "--ttl=0.001")


def test_a_wrong_password_is_an_error_that_hides_it(store):
    wrong = store.location.replace("hunter2", "hunter3")
    with pytest.raises(crawlcache.OpenError, match=r"redis://:REDACTED@.* refused the password"):
        crawlcache.Cache(wrong)
    _, error = (process := command("ls", "--cache", wrong)).communicate()
    assert process.returncode == 101 and "refused the password" in error and "hunter" not in error


def test_scrapys_log_shows_no_password(store, origin, tmp_path):
    settings = {
        "ADDONS": {"crawlcache.scrapy.Addon": 100},
        "HTTPCACHE_DIR": store.location,
        "LOG_LEVEL": "DEBUG",
    }
    line = [sys.executable, Path(__file__).parent / "spider.py", origin(), json.dumps(settings)]
    log = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60).stderr
    assert "hunter2" in store.location and "Overridden settings" in log and "hunter2" not in log
    assert crawlcache.Cache(store.location).get(origin()).text == "GET /"


@pytest.mark.parametrize("source", ["container", "instance"])
def test_s3_credentials_are_never_asked_for_through_a_proxy(source, origin, tmp_path):
    keys = {"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c", "Expiration": "2099-01-01T00:00:00Z"}
    origin.answer = lambda seen: json.dumps(keys) if seen.path.endswith("/role") else "role"
    (tmp_path / "token").write_text("top-secret")
    proxy = Origin()
    proxy.RequestHandlerClass = Tunnel
    variables = {
        "HOME": str(tmp_path),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "HTTP_PROXY": proxy(""),
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{closed_port()}",
        "AWS_METADATA_ENDPOINT": origin(""),
    }
    if source == "container":
        variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = origin("/role")
        variables["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = str(tmp_path / "token")
    line = [sys.executable, "-m", "crawlcache", "stats", "--cache=s3://bucket/pages"]
    subprocess.run(line, env=variables, capture_output=True, timeout=60)
    proxy.stop()
    assert proxy.take() == []
    assert any(each.endswith("/role") for each in origin.take())
