"""The key is neither too wide nor too narrow, through every door."""

from urllib.parse import quote

import clients
import pytest
from origin import Answer, redirect

import crawlcache

POST = ("GET", "HEAD", "POST")


def test_the_order_of_parameters_does_not_count(door, origin):
    client = door()
    first, second = client.get(origin("/?x=1&y=2")), client.get(origin("/?y=2&x=1"))
    assert (first.from_cache, second.from_cache, second.body) == (False, True, first.body)
    assert (first.url, second.url) == (origin("/?x=1&y=2"), origin("/?y=2&x=1"))
    assert len(origin.take()) == 1


def test_repeated_and_escaped_parameters_count(door, origin):
    targets = ["/?tag=a&tag=z", "/?tag=b&tag=z", "/?tag=z", "/?q=1%26r%3D2", "/?q=1&r=2"]
    expected = [door.plain().get(origin(target)).body for target in targets]
    assert len(set(expected)) == len(targets)
    client = door()
    for is_hit in (False, True):
        got = [client.get(origin(target)) for target in targets]
        assert [(each.body, each.from_cache) for each in got] == [(body, is_hit) for body in expected]


def test_a_backslash_is_not_a_slash(door, origin):
    urls, client = [origin("/a\\b"), origin("/a/b")], door()
    assert [client.get(url).text for url in urls] == [door.plain().get(url).text for url in urls]


def test_spellings_of_a_host_are_one_key(tmp_path):
    cache = crawlcache.Cache(tmp_path)
    key = lambda url: str(cache.explain(url)).split("key: ")[1]  # noqa: E731
    same = ["http://bücher.test/", "http://xn--bcher-kva.test", "HTTP://BÜCHER.TEST:80/"]
    assert len({key(url) for url in same}) == 1
    assert len({key(url) for url in [same[0], "https://bücher.test/", "http://bücher.test:81/"]}) == 3


def test_the_fragment_does_not_count(door, origin):
    client = door()
    client.get(origin("/app#one"))
    hit = client.get(origin("/app#two"))
    assert hit.from_cache
    assert hit == door.plain().get(origin("/app#two"))


@pytest.mark.doors(clients.WHOLE_ENGINE)
def test_post_is_not_cached_unless_asked_for(door, origin):
    client = door()
    assert [client.post(origin(), "a=1").info.outcome for _ in range(2)] == ["bypass"] * 2
    assert (len(origin.take()), door.stored()) == (2, [])


def test_json_bodies_count_as_data(door, origin):
    origin.answer = lambda seen: seen.body
    client, bodies = door(methods=POST), ['{"a":1,"b":2}', '{"b":2,"a":1}', "[1,2]", "[2,1]", '{"a":']
    got = [client.post(origin(), body, "application/json") for body in bodies]
    assert [each.from_cache for each in got] == [False, True, False, False, False]
    assert [each.text for each in got] == [bodies[0], bodies[0], *bodies[2:]]


def test_a_multipart_boundary_does_not_count(door, origin):
    client = door(methods=POST)
    forms = [("aaa", "1"), ("bbb", "1"), ("ccc", "2")]
    bodies = [
        f'--{mark}\r\nContent-Disposition: form-data; name="q"\r\n\r\n{value}\r\n--{mark}--\r\n'
        for mark, value in forms
    ]
    got = [client.post(origin(), body, f"multipart/form-data; boundary={body[2:5]}") for body in bodies]
    assert [each.from_cache for each in got] == [False, True, False]
    assert [seen.body.decode() for seen in origin.seen] == [bodies[0], bodies[2]]


def test_vary_accept(door, origin):
    origin.answer = lambda seen: Answer(seen.headers["Accept"], headers=[("Vary", "Accept")])
    client = door()
    for accept in ["application/json", "text/html"] * 2:
        assert client.get(origin(), headers={"Accept": accept}).text == accept
    assert len(origin.take()) == 2


@pytest.mark.parametrize("header", ["Authorization", "X-Api-Key", "Cookie"])
def test_credentials_are_kept_apart_and_off_the_disk(door, origin, header):
    origin.answer = lambda seen: f"for {seen.headers.get(header, '')[-1:]}"
    users = [{header: "sid=top-secret-A"}, {header: "sid=top-secret-B"}, {}, {header: "sid=top-secret-A"}]
    got = [door().get(origin(), headers=headers) for headers in users]
    assert [(each.text, each.from_cache) for each in got] == [
        ("for A", False),
        ("for B", False),
        ("for ", False),
        ("for A", True),
    ]
    assert b"top-secret" not in door.disk()
    assert "top-secret" not in str([(entry.url, entry.headers) for entry in door.stored()])


@pytest.mark.unfit(Reqwest="its example takes no rules for keys")
def test_a_secret_parameter_is_sent_but_not_stored(door, origin):
    origin.answer = lambda seen: "page"
    client, url = door(secret_params=["who"]), origin("/?who=top-secret")
    client.get(url)
    hit = client.get(url)
    assert (hit.from_cache, hit.url, origin.take()) == (True, url, ["GET /?who=top-secret"])
    assert [entry.url for entry in door.stored()] == [origin("/?who=REDACTED")]
    assert b"top-secret" not in door.disk()


def test_a_secret_that_a_redirect_nests_in_another_url_is_not_stored(door, origin):
    def answer(seen):
        return redirect("/in?next=" + quote(seen.target, safe="")) if seen.path == "/a" else "log in"

    origin.answer, url = answer, origin("/a?api_key=top-secret%2Bx")
    expected = door.plain().get(url)
    got = [door().get(url) for _ in range(2)]
    assert [(each.url, each.from_cache) for each in got] == [(expected.url, False), (expected.url, True)]
    assert b"top-secret" not in door.disk()
    assert "top-secret" not in str([(entry.url, entry.headers) for entry in door.stored()])


def test_rotated_weights_and_dnt_do_not_count(door, origin):
    door().get(origin(), headers={"Accept-Language": "de-DE,de;q=0.7", "DNT": "1"})
    assert door().get(origin(), headers={"Accept-Language": "de-DE,de;q=0.5"}).from_cache
    assert not door().get(origin(), headers={"Accept-Language": "fr-FR,fr;q=0.5"}).from_cache
