"""Kills, flipped bytes, rival writers, full disks and size caps, as a Python program meets them."""

import os
import random
import subprocess
import sys

import clients
import program
import pytest
from origin import Answer

import crawlcache

unix = pytest.mark.skipif(sys.platform == "win32", reason="it needs resource limits and file modes")
SESSION = "session = crawlcache.requests.CachedSession(FOLDER)"


def noise(path, size=20_000):
    return random.Random(path).randbytes(size)


@pytest.fixture
def folder(tmp_path, origin):
    origin.answer = lambda seen: Answer(noise(seen.path), type="image/png")
    return tmp_path / "cache"


def hits(cache, origin, pages):
    """How many of the pages were stored. All of them must be right."""
    with crawlcache.requests.CachedSession(cache) as session:
        responses = {page: session.get(origin(f"/{page}")) for page in pages}
    assert all(response.content == noise(f"/{page}") for page, response in responses.items())
    return sum(response.from_cache for response in responses.values())


def test_a_killed_program_leaves_whole_entries(folder, origin):
    hits(folder, origin, range(10))
    for run in range(1, 4):
        source = f"""
            {SESSION}
            for page in range({run}000, {run}999):
                print(session.get(BASE + str(page)).status_code, flush=True)
        """
        with program.start(folder, origin, source) as writer:
            assert [writer.stdout.readline() for _ in range(run * 20)] == ["200\n"] * run * 20
            writer.kill()
        assert hits(folder, origin, range(10)) == 10
    assert all(entry.body == noise(entry.url.removeprefix(origin(""))) for entry in crawlcache.Cache(folder))


def test_a_flipped_byte_is_restored(folder, origin):
    with crawlcache.Cache(folder) as cache:
        hits(cache, origin, range(3))
    [pack] = folder.glob("*.pack")
    content = bytearray(pack.read_bytes())
    content[max(content.find(noise("/1")[at : at + 16]) for at in (100, 200))] ^= 1
    pack.write_bytes(content)
    assert [hits(folder, origin, range(3)) for _ in range(2)] == [3, 3]
    assert pack.read_bytes() != content


def test_three_writers_lose_nothing(folder, origin):
    source = SESSION + "\n[session.get(BASE + str(page)) for page in range({0}, {0} + 80)]"
    writers = [program.start(folder, origin, source.format(first)) for first in (0, 40, 80)]
    assert [program.finish(writer) for writer in writers] == [("", "")] * 3
    assert len(origin.take()) == hits(folder, origin, range(160)) == 160


@unix
def test_a_full_disk_costs_one_warning_and_no_request(folder, origin):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        {SESSION}
        with session:
            print({{len(session.get(BASE + str(page)).content) for page in range(30)}})
        print(session.cache.counts()["lost/write"])
    """
    output, warnings = program.finish(program.start(folder, origin, source))
    sizes, lost = output.split()
    assert (sizes, warnings.count("cannot write")) == ("{20000}", 1)
    assert 30 - int(lost) <= hits(folder, origin, range(30)) < hits(folder, origin, range(30)) == 30


@unix
def test_files_are_private_to_their_owner(folder, origin):
    with crawlcache.Cache(folder) as cache:
        hits(cache, origin, [1])
        assert {path.stat().st_mode & 0o077 for path in folder.iterdir()} == {0}


def test_the_size_cap_holds_and_keeps_the_newest(folder, origin):
    with crawlcache.Cache(folder, max_size="1MB") as cache:
        hits(cache, origin, range(200))
        assert hits(cache, origin, range(190, 200)) == 10
    assert sum(map(os.path.getsize, folder.iterdir())) <= 1_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("client", [clients.Requests, clients.Httpx])
def test_a_stream_over_the_limit_is_not_kept_in_memory(folder, origin, client):
    origin.script(Answer([b"x" * (1 << 20)] * 200))
    source = f"""
        import sys
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        from clients import {client.__name__} as Client
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        client = Client(crawlcache.Cache(FOLDER, max_body_size="1MB"))
        before = peak()
        print(sum(map(len, client.stream(BASE))), peak() - before)
    """
    size, kilobytes = map(int, program.finish(program.start(folder, origin, source))[0].split())
    assert size == 200 << 20 and kilobytes < 30_000


def has_own_mounts():
    command = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", "/mnt"]
    return (
        sys.platform == "linux" and subprocess.run(command, capture_output=True, check=False).returncode == 0
    )


@pytest.mark.skipif(not has_own_mounts(), reason="it needs a small file system of its own")
@pytest.mark.parametrize(
    ("arguments", "left"),
    [(["gc", "--max-size=1MB"], range(35, 50)), (["rm", "*0"], [90]), (["rm", "--all"], [0])],
    ids=["gc", "rm", "all"],
)
@pytest.mark.parametrize("in_use", [False, True])
def test_upkeep_makes_room_on_a_disk_that_is_full_to_the_last_byte(folder, origin, arguments, left, in_use):
    source = f"""
        import contextlib, os, random, shutil, subprocess, sys
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=4m", "none", FOLDER])
        cache = crawlcache.Cache(FOLDER + "/cache")
        session = crawlcache.requests.CachedSession(cache)
        for page in range(100):
            session.get(BASE + str(page))
        cache.close()
        if {in_use}:
            cache.get(BASE + "1")
        with contextlib.suppress(OSError), open(FOLDER + "/filler", "wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        command = [sys.executable, "-m", "crawlcache", *{arguments}, "--cache=" + FOLDER + "/cache"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        assert shutil.disk_usage(FOLDER).free > 100_000
        entries = list(cache)
        assert all(it.body == random.Random(it.url[len(BASE) - 1 :]).randbytes(20_000) for it in entries)
        print(len(entries))
    """
    folder.mkdir()
    process = program.start(folder, origin, source, under=["unshare", "--map-root-user", "--mount"])
    assert int(program.finish(process)[0]) in left
