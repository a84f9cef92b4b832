"""Bad replies are not kept, and old ones stand in when the site fails."""

import threading
import time

import clients
import pytest
from origin import Answer, closed_port, redirect

import crawlcache

CHALLENGE = "<title>Just a moment...</title>"
TAGGED = Answer("good", headers=[("ETag", '"1"'), ("Cache-Control", "no-store")])
whole_engine = pytest.mark.doors(clients.WHOLE_ENGINE)


def test_errors_and_challenges_are_passed_on_and_not_stored(door, origin):
    client = door()
    for bad in [*(Answer("no", status) for status in (401, 403, 407, 408, 429, 500, 503)), Answer(CHALLENGE)]:
        origin.script(bad, "good")
        got = [client.get(origin(f"/{bad.status}")) for _ in range(3)]
        assert [(each.status, each.text, each.from_cache) for each in got] == [
            (bad.status, bad.body, False),
            (200, "good", False),
            (200, "good", True),
        ]


@pytest.mark.parametrize("cut", [Answer("half", length=100), Answer([b"half", None])])
def test_a_body_cut_short_is_not_stored(door, origin, cut):
    origin.script(cut)
    with pytest.raises(Exception) as plain:
        door.plain().get(origin())
    with pytest.raises(plain.type):
        door().get(origin())
    assert door.stored() == []


def test_a_redirect_to_a_challenge_is_taken_back(door, origin):
    origin.answer = lambda seen: redirect("/check") if seen.path == "/" else CHALLENGE
    assert (door().get(origin()).text, door.stored()) == (CHALLENGE, [])


def test_a_range_is_never_stored(door, origin):
    part = Answer("wh", 206, [("Content-Range", "bytes 0-1/5")])
    origin.answer = lambda seen: part if "Range" in seen.headers else "whole"
    client, ranged = door(), {"Range": "bytes=0-1"}
    assert [client.get(origin(), headers=headers).text for headers in (ranged, None, ranged)] == [
        "wh",
        "whole",
        "wh",
    ]


@whole_engine
def test_an_expired_page_is_confirmed_by_a_304(door, origin):
    origin.answer = lambda seen: Answer(status=304) if seen.headers["If-None-Match"] == '"1"' else TAGGED
    miss, client = door().get(origin()), door()
    assert client.get(origin()).from_cache
    with crawlcache.control(ttl=0):
        confirmed = client.get(origin())
    assert (confirmed, confirmed.from_cache, confirmed.info.outcome) == (miss, True, "revalidated")
    assert door().get(origin()).info.outcome == "hit"
    assert len(origin.take()) == 2


@whole_engine
def test_a_bad_refresh_leaves_the_good_copy(door, origin):
    origin.script(TAGGED)
    door().get(origin())
    client = door(ttl=1e-6)
    for bad, outcome in [
        (Answer("no", 403), "miss"),
        (Answer("no", 429), "miss"),
        (CHALLENGE, "miss"),
        (Answer("no", 503), "stale"),
        (None, "stale"),
    ]:
        origin.script(bad)
        got = client.get(origin())
        assert (got.info.outcome, got.text == "good") == (outcome, outcome == "stale")
    assert door(mode="offline").get(origin()).text == "good"


@whole_engine
def test_a_connection_error_is_the_clients_own(door):
    url = f"http://127.0.0.1:{closed_port()}/"
    with pytest.raises(Exception) as plain:
        door.plain().get(url)
    with pytest.raises(plain.type):
        door().get(url)


@whole_engine
def test_offline_serves_any_copy_and_opens_no_connection(door, origin):
    door().get(origin("/known"), headers={"User-Agent": "library/1.0"})
    origin.take()
    client = door(mode="offline", ttl=1e-6)
    assert client.get(origin("/known"), headers={"User-Agent": "library/2.0"}).from_cache
    with pytest.raises(crawlcache.OfflineMiss, match="/unknown"):
        client.get(origin("/unknown"))
    assert origin.take() == []


@whole_engine
def test_control_of_one_request(door, origin):
    origin.script("1", "2", "3", "4", "5")
    client = door()

    def get(**options):
        with crawlcache.control(**options):
            return client.get(origin()).text

    assert [
        get(),
        get(bypass=True),
        get(),
        get(refresh=True),
        get(ttl="1h"),
        get(retry=True),
        get(identity="ann"),
        get(),
    ] == list("12133454")


@whole_engine
@pytest.mark.parametrize("first", ["page", None])
def test_concurrent_misses_make_one_request(door, origin, first):
    answers, other_is_done = [first], threading.Event()

    def answer(seen):
        if seen.path == "/other":
            return other_is_done.set() or "other"
        assert other_is_done.wait(5)
        time.sleep(0.1)
        return answers.pop() if answers else "page"

    origin.answer = answer
    got = door().texts([origin()] * 50 + [origin("/other")])
    assert got.count("page") >= (50 if first else 49)
    assert origin.take().count("GET /") == (1 if first else 2)


def test_a_damaged_cache_fails_no_request(door, origin, caplog, capfd):
    client = door()
    client.get(origin())
    client.close()
    for cache in list(crawlcache.cache._OPEN):
        cache.close()
    database = door.folder / "crawlcache.db"
    database.write_bytes(database.read_bytes()[:5000])
    client = door()
    assert client.get(origin()).text == "GET /"
    door.flush()
    assert client.get(origin()).from_cache
    assert "the cache at" in caplog.text + capfd.readouterr().err
