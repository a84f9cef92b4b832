"""A locked folder, signals and crowds stall no caller and lose no page."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import program
import pytest
import requests
from origin import Answer
from proxies import Proxy

import crawlcache

unix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and resource limits")
linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def noise(path, size):
    return random.Random(path).randbytes(size)


@pytest.fixture
def folder(tmp_path, origin):
    """The site answers `/SIZE/anything` with that many bytes."""
    origin.answer = lambda seen: Answer(noise(seen.path, int(seen.path.split("/")[1])), type="image/png")
    return tmp_path / "cache"


@contextmanager
def locked(folder):
    hold = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute('BEGIN IMMEDIATE'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, folder / "crawlcache.db"], **pipes) as holder:
        holder.stdout.readline()
        try:
            yield
        finally:
            holder.communicate(b"\n")


def stored(folder):
    with crawlcache.Cache(folder) as cache:
        return cache.stats()["entries"]


def test_the_proxy_goes_on_while_another_process_holds_the_lock(folder, origin, tmp_path):
    with Proxy(folder, tmp_path / "ca") as proxy:
        get = lambda path: requests.get(origin(path), proxies={"all": proxy.url}, timeout=5)  # noqa: E731
        get("/10/first")
        proxy.flush()
        with ThreadPoolExecutor(4) as pool, locked(folder):
            rejections = [pool.submit(proxy.flush) for _ in range(4)]
            for page in range(40):
                assert len(get(f"/1000000/{page}").content) == 1_000_000
                assert "hit" in get("/10/first").headers["Cache-Status"]
        assert [rejection.result() for rejection in rejections] == [None] * 4
    assert stored(folder) == 41


@pytest.mark.parametrize("compression", [False, True])
def test_an_event_loop_goes_on_while_another_process_holds_the_lock(folder, origin, compression):
    async def crawl(cache):
        async with aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(cache)]) as session:
            for page in range(40):
                async with session.get(origin(f"/1000000/{page}")) as response:
                    await response.read()

    with crawlcache.Cache(folder, compression=compression) as cache, locked(folder):
        started = time.monotonic()
        asyncio.run(crawl(cache))
        # A wait for the lock would take 20 seconds.
        assert time.monotonic() - started < 10
    assert stored(folder) == 40


HANDLERS = {
    "none": ("", -signal.SIGTERM, ""),
    "exits": ("lambda *_: (print('handled', flush=True), os._exit(7))", 7, "handled\n"),
    "raises": ("lambda *_: (print('handled', flush=True), sys.exit(7))", 7, "handled\n"),
}


@unix
@pytest.mark.parametrize(
    ("handler", "set_at"), [("none", -1), ("exits", 0), ("exits", 30), ("raises", 0)], ids=str
)
def test_sigterm_loses_no_page_and_reaches_the_programs_handler(folder, origin, handler, set_at):
    function, code, printed = HANDLERS[handler]
    source = f"""
        import os, signal, sys, time
        session = crawlcache.requests.CachedSession(FOLDER)
        for page in range(60):
            if page == {set_at}:
                signal.signal(signal.SIGTERM, {function})
            session.get(BASE + f"20000/{{page}}")
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(20)
    """
    process = program.start(folder, origin, source)
    assert (*process.communicate(timeout=15), process.returncode) == (printed, "", code)
    assert stored(folder) == 60


@unix
def test_sigterm_waits_for_a_lock_that_is_soon_released(folder, origin):
    crawlcache.Cache(folder).close()
    source = """
        import time
        session = crawlcache.requests.CachedSession(FOLDER)
        print(session.get(BASE + "10/page").status_code, flush=True)
        time.sleep(20)
    """
    with locked(folder):
        process = program.start(folder, origin, source)
        assert process.stdout.readline() == "200\n"
        process.terminate()
        time.sleep(1)
    process.communicate(timeout=15)
    assert (process.returncode, stored(folder)) == (-signal.SIGTERM, 1)


@unix
def test_many_sessions_share_one_store_but_not_their_counters(folder, origin):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        sessions = [crawlcache.requests.CachedSession(FOLDER) for _ in range(200)]
        print(sum(session.get(BASE + "10/page").from_cache for session in sessions))
        print({sum(count for name, count in session.cache.counts().items() if "hit/" in name) for session in sessions})
    """
    assert program.finish(program.start(folder, origin, source)) == ("199\n{0, 1}\n", "")


def test_a_crowd_outwaits_a_pause_in_the_body(folder, origin):
    def body():
        yield b"first "
        time.sleep(1.5)
        yield b"second"

    async def get(session):
        async with session.get(origin()) as response:
            return await response.text()

    async def crowd():
        async with aiohttp.ClientSession(middlewares=[crawlcache.aiohttp.middleware(folder)]) as session:
            return await asyncio.gather(*(get(session) for _ in range(200)))

    origin.answer = lambda seen: Answer(body())
    assert (set(asyncio.run(crowd())), len(origin.take())) == ({"first second"}, 1)


@linux
def test_slow_clients_of_the_proxy_share_one_copy_of_a_body(folder, origin, tmp_path):
    url = origin("/20000000/long")
    with Proxy(folder, tmp_path / "ca") as proxy, ExitStack() as clients:
        for number in range(51):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", proxy.port), timeout=20))
            client.sendall(f"GET {url} HTTP/1.1\r\nHost: site\r\nConnection: close\r\n\r\n".encode())
            assert (b"hit" in client.recv(500)) == (number > 0)
            while number == 0 and client.recv(1 << 20):
                pass
            proxy.flush()
        status = Path(f"/proc/{proxy.process.pid}/status").read_text()
        assert int(status.split("RssAnon:")[1].split()[0]) < 200_000


@linux
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=str)
def test_an_interrupted_export_leaves_no_draft(folder, origin, tmp_path, sent):
    with crawlcache.requests.CachedSession(folder) as session:
        for page in range(20):
            session.get(origin(f"/1000000/{page}"))
    (out := tmp_path / "out").mkdir()
    command = [sys.executable, "-m", "crawlcache", "export", out / "all.warc.gz", f"--cache={folder}"]

    def is_writing(process):
        return str(out) in subprocess.getoutput(f"ls -l /proc/{process.pid}/fd")

    with subprocess.Popen(command) as export:
        assert any(is_writing(export) for _ in range(5000))
        export.send_signal(sent)
    assert (export.returncode, os.listdir(out)) == (-sent, [])
