"""A hit equals the miss, and both equal what the plain client gets."""

import gzip
import threading
import zlib
from contextlib import suppress

import brotli
import clients
import pytest
from origin import Answer, redirect
from other_doors import Proxied

import crawlcache

COOKIES = [("Set-Cookie", "a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT"), ("Set-Cookie", "b=2; Path=/")]


def check(door, url, **options):
    """Fetches with a plain client, then twice with new cached ones. Returns the hit."""
    plain, first = door.plain(), door()
    expected, miss = plain.get(url, **options), first.get(url, **options)
    second = door()
    hit = second.get(url, **options)
    assert (miss.from_cache, hit.from_cache) == (False, True)
    assert miss == expected
    assert hit == expected
    assert first.cookies() == second.cookies() == plain.cookies()
    return hit


def test_status_reason_and_odd_headers(door, origin):
    odd = [("X-Twice", "1"), ("x-OddCase", "caf\xe9"), ("X-Twice", "2"), *COOKIES]
    origin.script(Answer(status=404, reason="Nothing Here", headers=odd))
    assert check(door, origin()).info[:2] == ("hit", "fresh")
    assert door.clients[-1].cookies() == {"a": "1", "b": "2"}


def test_redirects_are_one_entry_for_each_hop(door, origin):
    origin.answer = lambda seen: {"/a": redirect("/b", 301), "/b": redirect("/c")}.get(seen.path, "end")
    # reqwest keeps no history.
    assert check(door, origin("/a")).history in (None, [(301, origin("/a")), (302, origin("/b"))])
    assert len(door.stored()) == 3
    origin.take()
    assert door().get(origin("/c")).text == "end"
    assert door().get(origin("/a"), follow=False).status == 301
    assert origin.take() == []


def test_chains_that_set_different_cookies_end_in_their_own_pages(door, origin):
    def answer(seen):
        if seen.path == "/":
            return f"for {seen.cookies.get('who')}"
        return redirect("/", headers=[("Set-Cookie", f"who={len(seen.path)}{seen.path[1]}")])

    origin.answer = answer
    assert [check(door, origin(path)).text for path in ["/one", "/two", "/"]] == [
        "for 4o",
        "for 4t",
        "for None",
    ]


@pytest.mark.parametrize("cookie", ["seen=1", "visit=5f2b9c0e7a1d4e6f8b3a"])
@pytest.mark.parametrize("way", ["/", "/init"])
def test_a_redirect_that_asks_for_a_cookie_never_loops(door, origin, cookie, way):
    def answer(seen):
        if seen.cookies:
            return "inside"
        return redirect("/", headers=[("Set-Cookie", cookie)]) if seen.path == way else redirect(way)

    origin.answer = answer
    miss, hit = door().get(origin()), door().get(origin())
    assert (miss.text, miss.from_cache, hit.text, hit.from_cache) == ("inside", False, "inside", True)


def test_credentials_do_not_follow_a_redirect_to_another_host(door, origin):
    other = origin("/there").replace("127.0.0.1", "localhost")
    origin.answer = lambda seen: redirect(other) if seen.path == "/" else f"{seen.headers['Authorization']}"
    assert check(door, origin(), headers={"Authorization": "Bearer secret"}).text == "None"


@pytest.mark.parametrize("status", [302, 303, 307])
def test_a_redirected_post(door, origin, status):
    origin.answer = lambda seen: (
        redirect("/end", status) if seen.path == "/" else f"{seen.method} {seen.body}"
    )
    assert door().post(origin(), "a=1") == door.plain().post(origin(), "a=1")


@pytest.mark.parametrize(
    ("coding", "encode"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress)]
)
@pytest.mark.parametrize("chunked", [False, True])
def test_compressed_pages(door, origin, coding, encode, chunked):
    page = "<p>café</p>".encode() * 3000
    wire = encode(page)
    origin.script(Answer([wire[:20], wire[20:]] if chunked else wire, headers=[("Content-Encoding", coding)]))
    hit = check(door, origin())
    is_open_ended = chunked and door.kind is not Proxied
    assert (hit.body, hit.length) == (page, None if is_open_ended else str(len(page)))
    assert [entry.body for entry in door.stored()] == [page]


@pytest.mark.doors(clients.STREAMING)
def test_a_stream_is_passed_on_as_it_comes(door, origin):
    go_on = threading.Event()

    def chunks():
        yield b"first"
        yield b"second" if go_on.wait(5) else b"late"

    origin.answer = lambda seen: Answer(chunks())
    client = door()
    stream = client.stream(origin())
    assert next(stream) == b"first"
    go_on.set()
    assert b"".join(stream) == b"second"
    assert b"".join(client.stream(origin())) == b"firstsecond"
    assert len(origin.take()) == 1


@pytest.mark.doors(clients.STREAMING)
@pytest.mark.unfit(Proxied="the proxy gets all of so short a body")
def test_a_stream_that_is_dropped_is_not_stored(door, origin):
    done = threading.Event()
    origin.answer = lambda seen: Answer(
        chunk for chunk in [b"first", b"second"] if chunk == b"first" or done.wait(5)
    )
    stream = door().stream(origin())
    next(stream)
    stream.close()
    done.set()
    assert door.stored() == []


@pytest.mark.doors(clients.STREAMING)
def test_a_stream_over_the_limit_passes_whole(door, origin):
    origin.script(Answer([b"x" * 100_000] * 20))
    assert sum(map(len, door(max_body_size=500_000).stream(origin()))) == 2_000_000
    assert door.stored() == []


@pytest.mark.doors(clients.STREAMING)
@pytest.mark.unfit(Proxied="its counters are saved in another process")
def test_a_body_announced_as_too_large_is_refused_before_it_comes(door, origin):
    origin.script(Answer(b"start", length=1_000_000))
    cache = crawlcache.Cache(door.folder, max_body_size=500_000)
    with suppress(Exception):
        list(door(cache).stream(origin()))
    assert cache.stats()["counters"]["refused/too-large"] == 1


def test_head_and_get(door, origin):
    origin.script("the body")
    client = door()
    got = [client.request(method, origin()) for method in ["HEAD", "HEAD", "GET", "HEAD", "GET"]]
    assert [each.body for each in got] == [b"", b"", b"the body", b"", b"the body"]
    assert [each.length for each in got[1:]] == [got[0].length] * 4
    assert len(origin.take()) == 2


@pytest.mark.parametrize("answer", [Answer(b"", 204), Answer(b"", type="application/json")])
def test_empty_replies(door, origin, answer):
    origin.script(answer)
    assert check(door, origin()).body == b""


def test_an_empty_page_is_not_stored(door, origin):
    origin.script(b"")
    assert (door().get(origin()).status, door.stored()) == (200, [])
