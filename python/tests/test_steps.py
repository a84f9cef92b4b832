"""Steps that no name gives away, and evidence that proves less than it seems to."""

import html
import re
import secrets
import threading
import time

import clients
import pytest
from origin import Answer, redirect
from other_doors import Proxied
from test_sessions import Site, once, picker, visit

pytestmark = once
SHARED = [f"/kansio/{number}" for number in range(1, 6)]


def files(seen, state):
    if seen.fields:
        state["user"] = seen.fields["tunnus"] if "tunnus" in seen.fields else seen.fields["verification"]
        return redirect("/")
    return f"of {state.get('user')}" if seen.path == "/kansio/9" else seen.path


def test_pages_that_two_users_share_do_not_give_one_the_other_s_own(door, origin):
    origin.answer = Site(files)
    for user in ("ann", "bob", None):
        client = door()
        client.get(origin())
        if user:
            client.post(origin("/sisaan"), f"tunnus={user}&kentta2=x{user}")
        assert visit(client, origin, *SHARED, "/kansio/9") == f"of {user}"


@pytest.mark.parametrize("is_posted", [False, True])
def test_a_token_that_names_the_visitor_counts_under_any_name(door, origin, is_posted):
    origin.answer = Site(files)
    for token in (secrets.token_hex(16), secrets.token_hex(16)):
        client, field = door(), f"verification={token}"
        client.get(origin())
        client.post(origin("/ovi"), field) if is_posted else client.get(origin(f"/ovi?{field}"))
        assert visit(client, origin, *SHARED, "/kansio/9") == f"of {token}"


def test_one_page_that_reads_the_same_many_times_proves_nothing(door, origin):
    def search(seen, state):
        state.update(seen.fields)
        return "found" if seen.path == "/tulos" and state.get("q") == "9" else "nothing"

    origin.answer = Site(search)
    client = door()
    results = [visit(client, origin, f"/haku?q={number}", "/tulos") for number in range(10)]
    assert results == ["nothing"] * 9 + ["found"]


def test_a_query_to_a_numbered_path_does_not_undo_that_to_another(door, origin):
    def wizard(seen, state):
        state.update({seen.path: seen.fields.get("v")})
        return f"{state.get('/vaihe1')} {state.get('/vaihe2')}"

    origin.answer = Site(wizard)
    for colour, last in [("red", "/a"), ("blue", "/a"), ("red", "/b")]:
        assert visit(door(), origin, "/", f"/vaihe1?v={colour}", "/vaihe2?v=big", last) == f"{colour} big"


def test_a_link_is_part_of_a_page_even_if_it_looks_random(door, origin):
    def reports(seen, state):
        state.update(seen.fields)
        return f'<a href="/pdf/{state.get("v", "") * 8}0a1b2c3d4e5f">'

    origin.answer = Site(reports)
    for year in ("2024", "2025"):
        assert year in visit(door(), origin, "/", f"/vuosi?v={year}", *SHARED)


def test_a_cookie_that_many_pages_change_counts_for_one_that_only_shows_it(door, origin):
    def cart(seen):
        items = seen.cookies.get("kori", "")
        added = [("Set-Cookie", f"kori={items}.{seen.path[-1]}; Path=/")]
        return Answer("ok", headers=added) if "lisaa" in seen.path else items

    origin.answer = cart
    for items in ("1234", "5678"):
        assert visit(door(), origin, *(f"/lisaa/{item}" for item in items), "/kori")[1::2] == items


def test_a_catch_up_leaves_out_no_step_of_many(door, origin):
    def counter(seen, state):
        state["n"] = state.get("n", 0) + 1
        return f"row {state['n']}"

    origin.answer = Site(counter)
    for count in (270, 272):
        assert visit(door(), origin, *["/seuraava"] * count) == f"row {count}"


def test_a_download_in_the_background_does_not_hide_steps(door, origin):
    started, finished = threading.Event(), threading.Event()

    def page(seen, state):
        if seen.path == "/iso":
            started.set()
            finished.wait(20)
        return picker(seen, state)

    origin.answer = Site(page)
    client = door()
    client.get(origin())
    download = threading.Thread(target=client.get, args=[origin("/iso")])
    download.start()
    started.wait(20)
    time.sleep(0.05)
    prices = [visit(client, origin, f"/valitse?n={shop}", "/hinta") for shop in (1, 2)]
    finished.set()
    download.join()
    assert prices == ["/hinta of 1", "/hinta of 2"]


def test_a_post_with_credentials_is_a_step_without_cookies(door, origin):
    saved = {}
    origin.answer = lambda seen: saved.update(seen.fields) or saved["q"]
    client, headers = door(), {"Authorization": "Bearer abc"}
    for word in ("tea", "milk"):
        client.post(origin("/suodatin"), f"q={word}", headers=headers)
        assert client.get(origin("/tulos"), headers=headers).text == word


def test_a_cart_that_is_named_in_the_path_is_not_shared(door, origin):
    carts = {}

    def api(seen):
        if seen.path == "/alku":
            carts[name := secrets.token_hex(12)] = []
            return f'{{"kori": "{name}"}}'
        carts[seen.path[6:]] += seen.fields.values()
        return str(carts[seen.path[6:]])

    origin.answer = api
    for item in ("tea", "milk"):
        client = door()
        url = origin("/kori/" + client.get(origin("/alku")).text.split('"')[3])
        client.post(url, f"tuote={item}")
        assert client.get(url).text == str([item])


@pytest.mark.parametrize(
    "form",
    [
        lambda token: f"<input name=m value={token[:10]}>",
        lambda token: f'<input name=m value="{token[:18]}&#x2B;{token[18:]}">',
        lambda token: "".join(
            f'{" " * 50}<input name=m value="{it}">{" " * 30}' for it in (token, token[::-1])
        ),
    ],
    ids=["unquoted", "escaped", "two forms"],
)
def test_a_form_s_token_is_renewed_however_it_is_written(door, origin, form):
    def value(page):
        return html.unescape(re.search(r'value="?([^">]*)', page)[1])

    def page(seen, state):
        shown = state.setdefault("form", form(secrets.token_hex(16)))
        return str(seen.fields["m"] == value(shown)) if seen.fields else shown

    origin.answer = Site(page)
    for _ in range(2):
        client = door()
        token = value(client.get(origin()).text).replace("+", "%2B")
        assert client.post(origin("/laheta"), f"m={token}").text == "True"


def test_a_value_that_is_no_token_is_posted_as_it_is(door, origin):
    offers = iter(["TEE-1001", "KAHVI-22"])
    origin.answer = Site(lambda seen, state: seen.fields.get("t") or f'<input value="{next(offers)}">')
    for _ in range(2):
        client = door()
        client.get(origin())
        assert client.post(origin("/osta"), "t=TEE-1001").text == "TEE-1001"


@pytest.mark.doors([clients.Requests, Proxied])
@pytest.mark.parametrize("alphabet", ["0123456789", "ghijklmnopqrstuvwxyz"])
def test_a_session_id_that_looks_like_no_token_is_not_shared(door, origin, alphabet):
    origin.answer = Site(files, lambda: "".join(secrets.choice(alphabet) for _ in range(len(alphabet))))
    ann = door()
    ann.get(origin())
    ann.post(origin("/sisaan"), "tunnus=ann")
    assert visit(door(), origin, "/", "/kansio/9") == "of None"
