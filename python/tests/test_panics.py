"""A Rust panic fails no request. The engine's clock is made to panic, which only a debug build offers."""

import itertools

import clients
import pytest
from origin import Answer, redirect

import crawlcache

WARNING = "the cache failed unexpectedly"


def answer(seen):
    if seen.headers["If-None-Match"]:
        return Answer(status=304)
    return redirect("/page") if seen.path == "/" else Answer("page", headers=[("ETag", '"1"')])


@pytest.mark.doors([clients.Requests, clients.AsyncHttpx, clients.Aiohttp, clients.Curl, clients.ScrapyAddon])
def test_a_panic_at_any_step_of_a_request_is_a_warning(door, origin, caplog):
    origin.answer = answer
    for reading in itertools.count(1):
        caplog.clear()
        client = door(crawlcache.Cache("memory:", _panics_at=reading))
        texts = [client.get(origin()).text for _ in range(2)]
        with crawlcache.control(refresh=True):
            texts.append(client.get(origin()).text)
        has_panicked = WARNING in caplog.text
        assert texts == ["page"] * 3
        if not has_panicked:
            break
        assert [client.get(origin()).from_cache for _ in range(2)][1]
    assert reading > 6


def test_a_panic_outside_a_request_is_an_ordinary_error(origin):
    cache = crawlcache.Cache("memory:", _panics_at=1)
    with pytest.raises(crawlcache.Error, match=WARNING):
        cache.explain(origin())
    assert cache.explain(origin()).reason == "absent"
