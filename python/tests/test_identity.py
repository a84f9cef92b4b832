"""One user's page never reaches another, and a crawl with cookies still replays."""

import random
import secrets
import threading
import time

import clients
import pytest
from origin import Answer
from other_doors import Proxied
from shop import PASSWORD, Shop, follow_link, log_in

import crawlcache

PAGES = [f"/item/{number}" for number in range(24)]
either_id = pytest.mark.parametrize("renews", [False, True], ids=["same id", "new id"])


def crawl(client, origin, seed):
    paths = random.Random(seed).sample(PAGES, len(PAGES))
    return {path: got.text for path, got in zip(paths, client.get_all(map(origin, paths)), strict=True)}


@pytest.mark.parametrize("style", [{}, {"starts_session": "redirect"}, {"rotates_cookie": True}], ids=str)
def test_an_anonymous_crawl_replays_in_any_order(door, origin, style):
    shop = Shop(**style)
    # On a busy machine, quick replies would leave some requests running alone.
    origin.answer = lambda seen: time.sleep(0.05) or shop(seen)
    first = crawl(door(), origin, 1)
    origin.take()
    client = door()
    assert crawl(client, origin, 2) == first
    # The proxy cannot know that the sessions of the first 16 requests are one client's.
    assert len(origin.take()) <= (len(PAGES) // 2 if isinstance(client, Proxied) else 0)


def test_a_search_form_is_replayed_if_posts_are(door, origin):
    origin.answer = Shop()
    for steps in (["/", "shoes", "hats", "/item/1"], ["/", "hats", "shoes", "hats", "/item/1"]):
        client = door(methods=["GET", "POST"])
        origin.take()
        for step in steps:
            got = client.get(origin(step)) if "/" in step else client.post(origin("/search"), f"q={step}")
            assert step in got.text
    assert origin.take() == []


@either_id
@pytest.mark.parametrize("rotates", [False, True])
def test_a_second_login_fetches_only_itself_and_what_it_needs(door, origin, renews, rotates):
    origin.answer = Shop(renews_id_at_login=renews, rotates_cookie=rotates)
    for seed in range(3):
        client = door()
        origin.take()
        assert "for None" in client.get(origin()).text
        assert "for ann" in log_in(client, origin, "ann").text
        assert all("for ann" in page for page in crawl(client, origin, seed).values())
        assert seed == 0 or origin.take() == ["GET /", "GET /login", "POST /login"]
    assert "for ann" in client.get(origin("/new")).text
    assert PASSWORD.encode() not in door.disk()


@either_id
@pytest.mark.parametrize("enter", [log_in, follow_link])
def test_logins_are_never_mixed_up(door, origin, renews, enter):
    origin.answer = Shop(renews_id_at_login=renews)
    early = door()
    early.get(origin())
    for user in ["ann", "bob", "ann"]:
        client = door()
        client.get(origin())
        enter(client, origin, user)
        assert [f"for {user}" in client.get(origin(path)).text for path in ["/", "/me", f"/{user}"]] == [
            True
        ] * 3
    for visitor in [early, door()]:
        assert all(
            "for None" in visitor.get(origin(path)).text for path in ["/", "/me", "/ann", f"/{id(visitor)}"]
        )


class Gated:
    """A client of a site that asks all of its users for the same token."""

    def __init__(self, client):
        self.client, self.headers = client, {"Authorization": "Bearer staging"}

    def get(self, url):
        return self.client.get(url, headers=self.headers)

    def post(self, url, body):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.client.request("POST", url, self.headers | form, body.encode())


def visitors(door, origin, dressed=lambda client: client):
    """Two clients of one cache, which has given the second the page of the first."""
    cache = crawlcache.Cache(door.folder)
    first, second = dressed(door(cache)), dressed(door(cache))
    first.get(origin())
    door.flush()
    assert second.get(origin()).from_cache
    return first, second


@either_id
@pytest.mark.parametrize("path", ["/verify", "/step2"])
def test_a_login_without_a_password_is_one_visitors_alone(door, origin, renews, path):
    origin.answer = Shop(renews_id_at_login=renews)
    ann, other = visitors(door, origin)
    ann.post(origin(path), "user=ann")
    door.flush()
    assert "for None" in other.get(origin("/me")).text
    assert "for ann" in ann.get(origin("/me")).text
    assert all("for None" in other.get(origin(each)).text for each in ["/", "/me", "/new"])


@either_id
@pytest.mark.parametrize("enter", [log_in, follow_link])
def test_users_behind_one_site_password_are_kept_apart(door, origin, renews, enter):
    origin.answer = Shop(renews_id_at_login=renews)
    ann, other = visitors(door, origin, Gated)
    assert "for ann" in enter(ann, origin, "ann").text
    door.flush()
    assert all("for None" in other.get(origin(each)).text for each in ["/", "/me"])


def test_carts_are_never_mixed_up(door, origin):
    origin.answer = Shop()
    ann, bob = visitors(door, origin)
    assert ann.post(origin("/cart/add"), "item=hat").text == "holds hat"
    door.flush()
    assert bob.get(origin("/cart")).text == "holds None"
    assert bob.post(origin("/cart/add"), "item=shoe").text == "holds shoe"
    assert ann.get(origin("/cart")).text == "holds hat"


def test_a_visitor_between_a_form_and_its_login_disturbs_nothing(door, origin):
    origin.answer = Shop()
    cache = crawlcache.Cache(door.folder)
    ann, other = door(cache), door(cache)
    ann.get(origin())
    token = ann.get(origin("/login")).text.split('"')[-2]
    other.get(origin())
    assert "for ann" in ann.post(origin("/login"), f"user=ann&password={PASSWORD}&csrf={token}").text
    assert "for None" in other.get(origin("/me")).text


BASIC = {"ann": "Basic YW5uOnB3", "bob": "Basic Ym9iOnB3"}
# The status of the reply, and the request's target and body.
OTHER_LOGINS = {
    "any form that redirects": (302, "/konto", "a=USER&b=hunter22"),
    "German": (200, "/konto", "benutzer=USER&kennwort=hunter22"),
    "Spanish": (200, "/acceso", "usuario=USER&clave=hunter22"),
    "one-time code": (200, "/x", "email=USER&code=123456"),
    "OpenID": (200, "/x", '{"id_token": "USER"}'),
    "SAML": (200, "/acs", "SAMLResponse=USER"),
    "GraphQL": (200, "/api", r'{"query": "mutation { enter(name: \"USER\", password: \"pw\") }"}'),
    "password in the URL": (200, "/x?name=USER&password=hunter22", None),
    "a name in the URL": (302, "/login?user=USER", None),
    "OAuth": (200, "/callback?code=USER0123456789abcdef&state=1", None),
    "Basic": (200, "/x", None),
}


@pytest.mark.doors([clients.Requests, clients.ScrapyAddon])
@pytest.mark.parametrize("way", OTHER_LOGINS)
def test_other_ways_to_log_in_are_never_mixed_up(door, origin, way):
    (status, target, body), users = OTHER_LOGINS[way], {}

    def answer(seen):
        session = seen.cookies.get("sid") or secrets.token_hex(16)
        headers = [] if seen.cookies else [("Set-Cookie", f"sid={session}")]
        if seen.path in ("/", "/me"):
            return Answer(f"for {users.get(session)}", headers=headers)
        sent = f"{seen.target} {seen.body} {seen.headers['Authorization']}"
        users[session] = "ann" if "ann" in sent or BASIC["ann"] in sent else "bob"
        return Answer("welcome", status, [*headers, ("Location", "/")])

    origin.answer = answer
    for user in ["ann", "bob", None, "ann", "bob"]:
        client = door()
        client.get(origin())
        if user:
            headers = {"Authorization": BASIC[user]} if way == "Basic" else None
            url, filled = origin(target.replace("USER", user)), body and body.replace("USER", user)
            client.request("POST" if body else "GET", url, headers=headers, body=filled)
        assert client.get(origin("/me")).text == f"for {user}"


JSON, FORM = "application/json", "application/x-www-form-urlencoded"
# The method, target, type and body of a request that sets no cookie and is answered with a plain 200.
WRITES = {
    "PUT": ("PUT", "/api/7", JSON, '{"a": "USER"}'),
    "DELETE": ("DELETE", "/api/USER", JSON, ""),
    "a verb in the path": ("POST", "/api/saveItem", JSON, '{"a": "USER"}'),
    "an action": ("POST", "/api", FORM, "action=add_item&a=USER"),
    "a mutation": ("POST", "/api", JSON, '{"query": "mutation { USER }"}'),
    "a fragment first": ("POST", "/api", JSON, '{"query": "fragment F on A { b } mutation { USER }"}'),
    "a persisted mutation": ("POST", "/api", JSON, '{"operationName": "productsAdd", "a": "USER"}'),
    "a preference": ("POST", "/api", JSON, '{"language": "USER"}'),
    "no sign": ("POST", "/api", JSON, '{"a": "USER"}'),
}


def site_with_state():
    states = {}

    def answer(seen):
        session = seen.cookies.get("sid") or secrets.token_hex(16)
        if seen.method != "GET":
            states[session] = "ann" if "ann" in f"{seen.target} {seen.body}" else "bob"
        headers = [] if seen.cookies else [("Set-Cookie", f"sid={session}; Path=/")]
        return Answer(f"for {states.get(session)}", headers=headers)

    return answer


@pytest.mark.doors([clients.Requests, clients.ScrapyStorage, Proxied])
@pytest.mark.parametrize("way", WRITES)
def test_what_a_request_leaves_in_its_session_is_one_visitors_alone(door, origin, way):
    method, target, kind, body = WRITES[way]
    origin.answer = site_with_state()
    ann, bob = visitors(door, origin)
    assert bob.get(origin("/me")).text == "for None"
    for user, client in [("ann", ann), ("bob", bob)]:
        assert client.get(origin(f"/before/{user}")).text == "for None"
        url, filled = origin(target.replace("USER", user)), body.replace("USER", user).encode()
        client.request(method, url, {"Content-Type": kind}, filled)
        door.flush()
    assert [client.get(origin("/me")).text for client in (ann, bob, door())] == [
        "for ann",
        "for bob",
        "for None",
    ]


@pytest.mark.doors([clients.Requests, clients.ScrapyAddon])
def test_a_form_with_a_token_still_works_in_the_next_run(door, origin):
    def answer(seen):
        session = seen.cookies.get("sid") or secrets.token_hex(16)
        if seen.method == "POST":
            return "accepted" if seen.fields["csrf"] == session[::-1] else "refused"
        return Answer(session[::-1], headers=[("Set-Cookie", f"sid={session}")])

    origin.answer = answer
    for _ in range(3):
        client = door()
        assert client.post(origin("/api"), f"a=1&csrf={client.get(origin()).text}").text == "accepted"


@pytest.mark.doors([clients.Requests, Proxied])
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_page_that_was_edited_is_fetched_again(door, origin, method):
    origin.script("old", "done", "new")
    client, user = door(), {"Authorization": "Bearer ann"}
    assert [client.request(each, origin(), user).text for each in ["GET", method, "GET"]] == [
        "old",
        "done",
        "new",
    ]


def test_a_session_that_logged_in_is_not_handed_out_again(door, origin):
    origin.answer = shop = Shop()
    ann = door()
    ann.get(origin())
    log_in(ann, origin, "ann")
    visitor = door()
    assert visitor.get(origin()).from_cache
    assert visitor.cookies()["sessionid"] not in shop.sessions


def test_a_login_page_that_starts_its_session_by_a_redirect_never_loops(door, origin):
    origin.answer = Shop(starts_session="redirect")
    door().get(origin("/login"))
    bob = door()
    bob.get(origin())
    assert "for bob" in log_in(bob, origin, "bob").text
    assert "for ann" in log_in(door(), origin, "ann").text


@pytest.mark.parametrize("place", ["cookie", "session"])
def test_currencies_are_never_mixed_up(door, origin, place):
    origin.answer = Shop(keeps_currency=place)
    for run, currency in enumerate(["EUR", "GBP", "EUR"]):
        client = door()
        assert "in USD" in client.get(origin("/item")).text
        client.get(origin(f"/currency?to={currency}"))
        assert all(f"in {currency}" in client.get(origin(path)).text for path in ["/item", f"/{run}"])


@pytest.mark.doors(clients.WHOLE_ENGINE)
def test_a_login_replays_offline(door, origin):
    origin.answer = Shop()
    for mode in ["replay", "offline"]:
        client = door(mode=mode, methods=["GET", "POST"])
        origin.take()
        assert "for ann" in log_in(client, origin, "ann").text
    assert origin.take() == []


@pytest.mark.doors(clients.STREAMING)
def test_first_logins_at_once_get_a_session_each(door, origin):
    origin.answer = Shop()
    cache, pages = crawlcache.Cache(door.folder), {}
    users = {f"user{number}": door(cache) for number in range(6)}

    def work(user):
        log_in(users[user], origin, user)
        pages[user] = users[user].get(origin("/me")).text

    threads = [threading.Thread(target=work, args=[user]) for user in users]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert pages == {user: f"/me  for {user} in USD" for user in users}


@pytest.mark.doors([clients.Requests])
def test_a_page_that_a_login_overtook_is_not_stored(door, origin):
    shop, arrived, logged_in = Shop(), threading.Event(), threading.Event()
    origin.answer = lambda seen: (
        (seen.path == "/slow" and (arrived.set() or not logged_in.wait(5))) or shop(seen)
    )
    ann = door()
    ann.get(origin("/login"))
    slow = threading.Thread(target=ann.get, args=[origin("/slow")])
    slow.start()
    arrived.wait(5)
    log_in(ann, origin, "ann")
    logged_in.set()
    slow.join()
    assert "for None" in door().get(origin("/slow")).text


def browse(door, origin, seed, steps):
    """Users act in random order; each has a twin without a cache, which does the same."""
    chance = random.Random(seed)
    origin.answer = Shop(
        starts_session=chance.choice(["first", "redirect", "home"]),
        renews_id_at_login=chance.random() < 0.5,
        rotates_cookie=chance.random() < 0.3,
        keeps_currency=chance.choice(["cookie", "session"]),
    )
    shared = crawlcache.Cache(door.folder) if chance.random() < 0.5 else None
    users, story = [], [str(origin.answer)]
    for _ in range(steps):
        if len(users) < 2 or chance.random() < 0.04:
            users.append((door(shared), door.plain()))
        name, currency, page = (
            chance.choice(["ann", "bob", "cy"]),
            chance.choice(["EUR", "GBP"]),
            chance.randrange(5),
        )
        action, arguments = chance.choices(
            [
                (lambda client, origin, path: client.get(origin(path)), path)
                for path in ["/", f"/item/{page}", f"/currency?to={currency}", "/logout", "/login"]
            ]
            + [(log_in, name), (follow_link, name)],
            [3, 8, 2, 1, 1, 2, 1],
        )[0]
        user = chance.randrange(len(users))
        story.append(f"{user}: {action.__name__} {arguments}")
        got, expected = (action(client, origin, arguments).text.split("value=")[0] for client in users[user])
        assert got == expected, "\n".join(story)
        door.flush()


@pytest.mark.parametrize("seed", range(2))
def test_each_user_gets_what_an_uncached_client_would(door, origin, seed):
    browse(door, origin, f"{door.kind.__name__} {seed}", 40)


@pytest.mark.doors([clients.Requests])
@pytest.mark.parametrize("seed", range(40))
def test_the_same_over_many_histories(door, origin, seed):
    browse(door, origin, seed, 80)
