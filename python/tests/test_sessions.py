"""Steps, stand-ins, catch-ups, polls and tokens, on sites whose names the cache does not know."""

import json
import pickle
import random
import secrets
import time

import clients
import pytest
from origin import Answer, redirect
from other_doors import Proxied, Reqwest
from shop import Shop, log_in

import crawlcache

ADAPTERS = [
    clients.Requests,
    clients.Httpx,
    clients.AsyncHttpx,
    clients.Aiohttp,
    clients.Curl,
    clients.AsyncCurl,
]
ADAPTERS += [clients.ScrapyAddon, clients.ScrapyStorage, Proxied, Reqwest]
everywhere = pytest.mark.doors(ADAPTERS)
once = pytest.mark.doors([clients.Requests])


class Site:
    """`page(seen, state)` answers, with the state of the caller's session."""

    def __init__(self, page, new_id=lambda: secrets.token_hex(16)):
        self.page, self.new_id, self.sessions = page, new_id, {}

    def __call__(self, seen):
        known = seen.cookies.get("k") in self.sessions
        session = seen.cookies["k"] if known else self.new_id()
        answer = self.page(seen, self.sessions.setdefault(session, {"id": session}))
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        answer.headers += [] if known else [("Set-Cookie", f"k={session}; Path=/")]
        return answer


def picker(seen, state):
    if seen.path == "/valitse":
        state["shop"] = seen.fields["n"]
    elif seen.path.startswith("/kauppa/"):
        state["shop"] = seen.path[-1]
    return f"{seen.path} of {state.get('shop')}" if seen.path.startswith("/hinta") else seen.path


def visit(client, origin, *paths):
    return [client.get(origin(path)).text for path in paths][-1]


@everywhere
def test_a_hit_hands_out_a_stand_in_and_a_miss_the_live_cookie(door, origin):
    origin.answer = site = Site(picker)
    first = door()
    visit(first, origin, "/", "/valitse?n=1")
    origin.take()
    client = door()
    visit(client, origin, "/", "/valitse?n=1")
    assert origin.take() == [] and client.cookies()["k"] not in site.sessions
    assert visit(client, origin, "/hinta") == "/hinta of 1"
    assert [seen.cookies.get("k") for seen in origin.seen] == [None, *[list(site.sessions)[1]] * 2]
    assert origin.take() == ["GET /", "GET /valitse?n=1", "GET /hinta"]
    assert client.cookies() == {"k": list(site.sessions)[1]}


@once
def test_sessions_with_short_ids_are_not_shared(door, origin):
    ids = iter(range(100))
    origin.answer = Site(picker, lambda: str(next(ids)))
    visit(door(), origin, "/")
    cache = crawlcache.Cache(door.folder)
    ann, bob = door(cache), door(cache)
    for client, shop in [(ann, 1), (bob, 2)]:
        visit(client, origin, "/", f"/valitse?n={shop}")
    assert [visit(client, origin, "/hinta") for client in (ann, bob)] == ["/hinta of 1", "/hinta of 2"]


@once
def test_a_step_stops_counting_only_for_pages_that_it_never_changed(door, origin):
    origin.answer = Site(picker)
    pages = [f"/tuote/{number}" for number in range(20)]
    for shop in range(8):
        client = door()
        origin.take()
        assert visit(client, origin, "/", f"/valitse?n={shop}", *pages, "/hinta") == f"/hinta of {shop}"
        fetched = sum("tuote" in asked for asked in origin.take())
        assert fetched == [20, 3, 1, 1, 0, 0, 0, 0][shop]


@once
def test_evidence_about_one_field_says_nothing_of_another(door, origin):
    origin.answer = Site(picker)
    for shop, page in [(1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (2, 1)]:
        assert visit(door(), origin, "/", f"/valitse?n={shop}&sivu={page}", "/hinta") == f"/hinta of {shop}"


@once
def test_a_rule_makes_a_plain_request_a_step(door, origin):
    origin.answer = Site(picker)
    for shop in (1, 2, 1):
        origin.take()
        client = door(rules={"/kauppa/*": "step"})
        assert visit(client, origin, "/", f"/kauppa/{shop}", "/hinta") == f"/hinta of {shop}"
    assert origin.take() == []


@pytest.mark.doors([clients.Requests, clients.ScrapyAddon, clients.ScrapyStorage])
def test_a_rule_says_which_posts_only_ask(door, origin):
    origin.answer = Site(lambda seen, state: f"{seen.target} {seen.body}")
    for words in (["a", "b"], ["b", "a"]):
        client = door(rules={"/haku": "read-only"})
        origin.take()
        client.get(origin())
        for word in words:
            assert word in client.post(origin("/haku"), f"x={word}").text
            client.get(origin(f"/tuote/{word}1"))
        client.post(origin("/osta"), "x=1")
    assert origin.take() == ["GET /", "POST /osta"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("/a=stepp", "PATTERN=step"),
        ("type:*json=read-only", "URL pattern alone"),
        ("status:500=1h", "only these statuses"),
        ("code:404=1h", "has no code:"),
    ],
)
def test_a_wrong_rule_is_named_when_the_cache_is_opened(rule, cause):
    with pytest.raises(crawlcache.SettingError, match=cause) as error:
        crawlcache.Cache("memory:", rules=[rule])
    assert rule in str(error.value)


@once
def test_a_rule_may_name_a_status(door, origin):
    origin.answer = lambda seen: Answer("page", int(seen.path[1:]))
    client = door(rules=["status:404=no-store"])
    visit(client, origin, "/404", "/404", "/200", "/200")
    assert origin.take() == ["GET /404", "GET /404", "GET /200"]


@once
def test_explain_names_the_cause_and_the_setting(door, origin):
    origin.answer = Site(picker)
    cache = crawlcache.Cache(door.folder)
    visit(door(cache), origin, "/", "/valitse?n=1", "/hinta")
    client = door(cache)
    visit(client, origin, "/", "/valitse?n=2")
    why = cache.explain(origin("/hinta"), headers={"Cookie": f"k={client.cookies()['k']}"})
    assert why.reason == "steps" and "an earlier request with a query" in why.text
    assert "PATTERN=read-only" in why.text
    assert "/haku=read-only" in cache.explain(origin("/haku"), method="POST").text


@everywhere
def test_a_failed_catch_up_is_the_callers_answer_and_is_tried_again(door, origin):
    origin.answer = site = Site(picker)
    visit(door(), origin, "/", "/valitse?n=1")
    client = door()
    visit(client, origin, "/", "/valitse?n=1")
    origin.answer = lambda seen: Answer("busy", 503) if seen.path == "/valitse" else site(seen)
    got = client.get(origin("/hinta"))
    assert (got.status, got.text) == (503, "busy")
    origin.answer = lambda seen: None if seen.path == "/valitse" else site(seen)
    assert client.texts([origin("/hinta")]) == [None]
    origin.answer = site
    assert visit(client, origin, "/hinta") == "/hinta of 1"


@everywhere
@pytest.mark.parametrize("place", ["field", "header", "query", "cookie"])
def test_a_replayed_token_is_replaced_by_the_live_one(door, origin, place):
    def page(seen, state):
        token = state.setdefault("token", state["id"] if place == "cookie" else secrets.token_urlsafe(30))
        if seen.path == "/":
            return f'<input value="{secrets.token_hex(9)}" name=a><input value="{token}" name=b>'
        return "accepted" if token in (seen.fields.get("b"), seen.headers["X-B"]) else "refused"

    origin.answer = Site(page)
    for run in range(3):
        client = door()
        token = client.get(origin()).text.split('"')[3]
        token = client.cookies()["k"] if place == "cookie" else token
        got = {
            "query": lambda: client.get(origin(f"/tee?b={token}&run={run}")),  # noqa: B023
            "header": lambda: client.post(origin("/tee"), "a=1", headers={"X-B": token}),  # noqa: B023
        }.get(place, lambda: client.post(origin("/tee"), f"b={token}"))()  # noqa: B023
        assert got.text == "accepted"


@once
def test_an_item_of_a_list_that_has_changed_is_not_taken_for_a_token(door, origin):
    items = [secrets.token_hex(12) for _ in range(4)]
    listed = lambda: "".join(f'<a href="/tuote?id={item}">x</a>' for item in items[:3])  # noqa: E731
    origin.answer = Site(lambda seen, state: seen.fields.get("id") or listed())
    visit(door(), origin, "/")
    wanted = items.pop(0)
    assert visit(door(), origin, "/", f"/tuote?id={wanted}") == wanted


@everywhere
@pytest.mark.parametrize("waiting", [Answer("käynnissä"), Answer("ei vielä", 404)], ids=["200", "404"])
def test_a_poll_ends(door, origin, waiting):
    for _ in range(1 if door.kind is Proxied else 2):
        origin.script(waiting, waiting, "valmis")
        client, deadline = door(), time.monotonic() + 15
        assert client.get(origin("/tyo")).text != "valmis"
        while client.get(origin("/tyo")).text != "valmis":
            assert time.monotonic() < deadline
            time.sleep(0.25)


@once
@pytest.mark.parametrize("source", ["replayed", "live"])
def test_a_dead_token_is_not_handed_out_again(door, origin, source):
    valid = set()

    def answer(seen):
        if seen.path == "/vieras":
            valid.add(token := secrets.token_hex(16))
            return Answer(
                json.dumps({"t": token}), headers=[("Cache-Control", "no-store")], type="application/json"
            )
        return seen.path if seen.headers["X-T"] in valid else Answer("", 401)

    def token(client):
        return {"X-T": json.loads(client.get(origin("/vieras")).text)["t"]}

    origin.answer, client = answer, door()
    headers = token(client)
    valid.clear()
    if source == "live":
        assert client.get(origin("/a"), headers=headers).status == 401
    else:
        client = door()
    assert client.get(origin("/a"), headers=token(client)).text == "/a"


@once
def test_a_redirect_to_a_login_is_fetched_again(door, origin):
    origin.script(redirect("/sisaan"), "who?", "account")
    cookie = {"Cookie": "k=" + secrets.token_hex(16)}
    assert [door().get(origin("/tili"), headers=cookie).text for _ in range(2)] == ["who?", "account"]


@pytest.mark.doors([clients.Requests, clients.Aiohttp, Proxied])
def test_a_token_that_is_issued_anew_for_the_same_credentials_still_hits(door, origin):
    users = {}

    def answer(seen):
        if seen.method == "POST":
            users[token := f"eyJhbGciOiJIUzI1NiJ9.{secrets.token_urlsafe(32)}"] = seen.fields["client_id"]
            return Answer(
                json.dumps({"access_token": token, "until": int(time.time()) + 3600}), type="application/json"
            )
        return f"for {users[seen.headers['Authorization'][7:]]}"

    origin.answer = answer
    for user, gets in [("ann", 1), ("bob", 1), ("ann", 0)]:
        client = door()
        origin.take()
        token = json.loads(client.post(origin("/t"), f"client_id={user}&client_secret=s3cret").text)[
            "access_token"
        ]
        assert client.get(origin("/me"), headers={"Authorization": f"Bearer {token}"}).text == f"for {user}"
        assert origin.take() == ["POST /t"] + ["GET /me"] * gets


def reloaded(door, client):
    jar, again = pickle.dumps(client.session.cookies), door()
    again.session.cookies = pickle.loads(jar)
    return again


@once
def test_a_saved_jar_goes_on_with_its_session(door, origin):
    origin.answer = Shop(rotates_cookie=True)
    ann = door()
    log_in(ann, origin, "ann")
    visit(ann, origin, "/me", "/item/1")
    origin.take()
    again = reloaded(door, ann)
    assert "for ann" in visit(again, origin, "/item/1", "/me") and origin.take() == []
    assert "for ann" in visit(again, origin, "/new")


@once
def test_a_saved_jar_of_stand_ins_catches_up(door, origin):
    origin.answer = Site(picker)
    for _ in range(2):
        visit(client := door(), origin, "/", "/valitse?n=1")
    assert visit(reloaded(door, client), origin, "/hinta") == "/hinta of 1"


@once
def test_offline_a_page_is_served_unless_its_steps_are_known_to_matter(door, origin):
    origin.answer = Site(picker)
    for shop, pages in [(1, ["/hinta", "/tuote"]), (2, ["/hinta"]), (3, [])]:
        visit(door(), origin, "/", f"/valitse?n={shop}", *pages)
    client = door(mode="offline")
    assert visit(client, origin, "/", "/valitse?n=3", "/tuote") == "/tuote"
    with pytest.raises(crawlcache.OfflineMiss):
        client.get(origin("/hinta"))


@pytest.mark.doors([clients.ScrapyAddon, clients.ScrapyStorage, clients.Requests])
@pytest.mark.parametrize("start", [[], ["/"]], ids=["at once", "from the home page"])
def test_a_concurrent_crawl_of_a_stateless_shop_replays_in_any_order(door, origin, start):
    def page(seen, state):
        time.sleep(0.002)
        noise = f"<meta content={secrets.token_hex(16)}><p>{time.strftime('%H:%M:%S')}"
        return Answer(seen.target + noise, headers=[("Set-Cookie", f"r={secrets.token_hex(12)}; Path=/")])

    origin.answer = Site(page)
    paths = [f"/lista?sivu={n}" for n in range(30)] + [f"/tuote/{n}" for n in range(270)]
    for seed in range(2):
        client = door()
        origin.take()
        [client.get(origin(path)) for path in start]
        order = random.Random(seed).sample(paths, len(paths))
        pages = client.get_all(map(origin, order))
        assert [got.text.partition("<")[0] for got in pages] == order
    print(f"{len(origin.seen)} requests for {len(paths)} pages in the second run")
    assert len(origin.take()) <= 0.05 * len(paths)
