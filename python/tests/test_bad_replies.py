"""Errors and bans that come with status 200, and redirects to their own key, through every door."""

import secrets
from itertools import pairwise

import clients
import pytest
from origin import Answer, redirect

import crawlcache

JSON = "application/json"
NO_KEY_RULES = pytest.mark.unfit(Reqwest="its example takes no rules for keys")


def page(seen):
    return f"<title>{seen.target}</title>" + f"<p>All about {seen.target}, at length." * 40


def test_an_error_with_status_200_reaches_the_caller_and_the_retry_the_site(door, origin):
    client = door()
    errors = [
        Answer('{"data":null,"errors":[{"message":"Zeitüberschreitung"}]}', type=JSON),
        Answer('{"success":false}', type=JSON),
        Answer('{"statusCode":403,"body":"<p>Nie"}', type=JSON),
        Answer("Too many requests", type="text/plain"),
        Answer("<p>Su dirección IP ha sido bloqueada"),
        Answer("<b>Fatal error</b>: Uncaught PDOException: SQLSTATE[HY000]"),
    ]
    for number, error in enumerate(errors):
        origin.script(error, "good", "other")
        got = [client.get(origin(f"/{number}")) for _ in range(3)]
        assert [each.body.decode() for each in got] == [error.body, "good", "good"]


@pytest.mark.parametrize("pages_before", [0, 2])
@pytest.mark.parametrize(
    "ban",
    [
        lambda: Answer(f"<h1>Доступ ограничен</h1>Повторите попытку позже. Код {secrets.token_hex(8)}0"),
        lambda: Answer('{"tulos":null,"viesti":"Liian monta pyyntöä juuri nyt"}', type=JSON),
    ],
    ids=["page", "json"],
)
def test_one_message_for_many_urls_is_taken_back(door, origin, ban, pages_before):
    client, urls = door(), [origin(f"/item/{number}") for number in range(8)]
    origin.answer = page
    expected = [door.plain().get(url).body for url in urls]
    for url in urls[:pages_before]:
        client.get(url)
    origin.answer = lambda seen: ban()
    for url in urls[pages_before:]:
        assert client.get(url).body not in expected
    assert len(door.stored()) == pages_before
    origin.answer = page
    assert [client.get(url).body for url in urls] == expected
    assert all(client.get(url).from_cache for url in urls)


def test_ordinary_short_replies_are_hits_however_many_share_them(door, origin):
    answers = {
        "list": Answer("[]", type=JSON),
        "search": Answer('{"items":[],"message":"Nothing was found here"}', type=JSON),
        "gone": Answer("There is no such page here", 404),
        "word": Answer("ok"),
        "app": Answer("<script src=/app.js></script>You need JavaScript to run this app"),
        "pixel": Answer("GIF89a is a picture", type="image/gif"),
    }
    origin.answer = lambda seen: answers.get(seen.path.split("/")[1], f"<p>This is the page {seen.path}")
    urls = [origin(f"/{kind}/{10000000 + number}") for kind in [*answers, "short"] for number in range(6)]
    answers["long"] = "<p>A long page. " * 200
    client = door()
    for url in [origin("/long"), *urls]:
        client.get(url)
    assert [url for url in urls if not client.get(url).from_cache] == []


@pytest.mark.doors(clients.WHOLE_ENGINE)
def test_a_far_smaller_reply_replaces_a_page_only_once_a_later_run_confirms_it(door, origin):
    def stored():
        return [entry.text for entry in door.stored()]

    origin.answer = page
    good = door().get(origin()).text
    origin.script("<p>Bitte warten")
    refreshing = door(mode="refresh")
    assert [refreshing.get(origin()).text for _ in range(3)] == ["<p>Bitte warten"] * 3
    assert stored() == [good]
    origin.script("<p>This product is no longer sold by us.")
    door(mode="refresh").get(origin())
    assert stored() == [good]
    door(mode="refresh").get(origin())
    assert stored() == ["<p>This product is no longer sold by us."]


@pytest.mark.unfit(Proxied="it takes no function", Reqwest="its example takes no function")
def test_store_if_has_the_last_word(door, origin, caplog):
    def is_whole(reply):
        assert (reply.url, reply.status, reply.header("content-TYPE")) == (origin(), 200, JSON)
        return reply.json()["preis"]

    bodies = ['{"preis":null}', "not JSON", '{"preis":3}', '{"preis":4}']
    origin.script(*[Answer(body, type=JSON) for body in bodies])
    client = door(store_if=is_whole)
    assert [client.get(origin()).text for _ in bodies] == [*bodies[:3], bodies[2]]
    assert "store_if raised JSONDecodeError" in caplog.text


def test_detection_can_be_turned_off_and_store_if_must_be_a_function(origin, tmp_path):
    origin.script(Answer('{"success":false}', type=JSON))
    session = crawlcache.requests.CachedSession(tmp_path, detect_errors=False)
    assert [session.get(origin()).from_cache for _ in range(2)] == [False, True]
    with pytest.raises(crawlcache.SettingError, match=r"^store_if"):
        crawlcache.Cache(tmp_path, store_if=True)


@pytest.mark.parametrize(
    "hops",
    [
        ["/p?b=2&a=1", "/p?a=1&b=2"],
        ["/p?c=3&b=2&a=1", "/p?b=2&a=1&c=3", "/p?a=1&b=2&c=3"],
        ["/p?b=2&a=1", "/sorting", "/p?a=1&b=2"],
    ],
    ids=["at once", "twice", "by a detour"],
)
def test_a_redirect_to_its_own_key_gives_the_page(door, origin, hops):
    moves = dict(pairwise(hops))
    origin.answer = lambda seen: redirect(moves[seen.target], 301) if seen.target in moves else "page"
    assert door().get(origin(hops[0])).text == "page"
    assert origin.take() == [f"GET {hop}" for hop in hops]
    client = door()
    assert [client.get(origin(hop)).text for hop in hops] == ["page"] * len(hops)
    assert origin.take() == []


@NO_KEY_RULES
def test_a_stored_redirect_to_its_own_key_is_dropped(door, origin):
    origin.answer = lambda seen: redirect("/p", 301) if "utm" in seen.target else "page"
    door(ignore_params=["utm_*"]).get(origin("/p?utm_source=x"))
    assert door(ignore_params=["utm_*"]).get(origin("/p?utm_source=y")).from_cache
    # An entry under the target's key that leads to the target, as an earlier release would leave it.
    origin.script(redirect("/q?utm_a=1", 301), "page")
    door().get(origin("/q"), follow=False)
    client = door(ignore_params=["utm_*"])
    assert [client.get(origin("/q")).text for _ in range(2)] == ["page"] * 2
    assert client.get(origin("/q?utm_a=1")).from_cache
