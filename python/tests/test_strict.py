"""The modes that follow RFC 9111, through every door that has modes."""

import clients
import pytest
from origin import Answer, redirect

pytestmark = [
    pytest.mark.doors(clients.WHOLE_ENGINE),
    pytest.mark.parametrize("mode", ["rfc9111", "rfc9111-shared"]),
]


def page(cache_control, *headers):
    # The test site's own `Date` is fixed, so a lifetime has to be long to be still running.
    return Answer(headers=[("Cache-Control", cache_control.format(long="max-age=2000000000")), *headers])


def test_the_site_decides_what_is_stored_and_for_how_long(door, origin, mode):
    pages = {
        "/fresh": page("{long}"),
        "/never": page("no-store"),
        "/checked": page("no-cache", ("ETag", '"1"')),
        "/private": page("private, {long}"),
    }
    origin.answer = lambda seen: Answer(status=304) if seen.headers["If-None-Match"] else pages[seen.path]
    first = door(mode=mode)
    assert {first.get(origin(path)).info.outcome for path in pages} == {"miss"}
    second = door(mode=mode)
    got = [second.get(origin(path)) for path in pages]
    private = "hit" if mode == "rfc9111" else "miss"
    assert [each.info.outcome for each in got] == ["hit", "miss", "revalidated", private]
    assert {(each.status, each.text) for each in got} == {(200, "page")}
    assert "age" in {name.lower() for name, _ in got[0].headers}


def test_a_redirect_that_may_not_be_stored_is_asked_for_again(door, origin, mode):
    moved = redirect("/end", 307, [("Cache-Control", "no-store")])
    origin.answer = lambda seen: moved if seen.path == "/" else page("{long}")
    assert [door(mode=mode).get(origin()).from_cache for _ in range(2)] == [False, True]
    assert origin.take() == ["GET /", "GET /end", "GET /"]


def test_a_post_invalidates_its_url(door, origin, mode):
    origin.script(page("{long}"))
    client = door(mode=mode)
    assert [client.get(origin()).from_cache for _ in range(2)] == [False, True]
    client.post(origin(), "a=1")
    assert not client.get(origin()).from_cache


def test_the_callers_own_cache_control_is_obeyed(door, origin, mode):
    origin.script(page("{long}"))
    client = door(mode=mode)
    client.get(origin())
    assert not client.get(origin(), headers={"Cache-Control": "no-cache"}).from_cache
