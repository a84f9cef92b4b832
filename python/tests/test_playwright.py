"""Playwright, driving the system's Chromium."""

import asyncio
import json
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from origin import Answer, Origin, Tunnel, redirect
from playwright import async_api, sync_api

import crawlcache
from bench.sites import PYTHON, serve
from crawlcache.playwright import attach, snapshot, snapshot_async

LAUNCH = {"executable_path": shutil.which("chromium"), "args": ["--disable-quic"]}
APP = """fetch('api').then(reply => reply.json()).then(data => {
    document.body.innerHTML += `<h1>${data}${localStorage.user ?? ''}${location.hash}</h1>` })"""
SESSION = ("Set-Cookie", "sessionid=f3a9c1d07be24856aa01; Path=/; HttpOnly")
OTHER = ("Set-Cookie", "b=8c1f0e97d3a64b25cc02; Expires=Wed, 01 Jan 2070 00:00:00 GMT")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(**LAUNCH)


@pytest.fixture
def shop(origin):
    def answer(seen):
        if seen.path == "/shop/api":
            user = seen.cookies.get("user", "") + seen.headers.get("Authorization", "")
            price = origin.price if "sessionid" in seen.cookies else "no session"
            return Answer(json.dumps(f"{price}{user}"), origin.status, type="application/json")
        if seen.path == "/private":
            asks = Answer("who?", 401, [("WWW-Authenticate", "Basic")])
            return seen.headers.get("Authorization") or asks
        return {
            "/old": redirect("/shop/", headers=[SESSION]),
            "/loop": redirect("/loop"),
            "/shop/": Answer("<body><img src=logo><script src=app.js></script>", headers=[SESSION, OTHER]),
            "/shop/app.js": Answer(APP, type="text/javascript"),
            "/shop/logo": redirect("/logo.svg"),
            "/logo.svg": Answer("<svg xmlns='http://www.w3.org/2000/svg'/>", type="image/svg+xml"),
            "/leaf": "leaf",
        }.get(seen.path, Answer("no", 404))

    origin.answer, origin.price, origin.status = answer, 10, 200
    return origin


def no_browser():
    raise AssertionError("a browser was started")


def test_contexts_and_runs_share_every_request(browser, shop, tmp_path):
    paths = []
    for mode in ("replay", "replay", "offline"):
        with crawlcache.Cache(tmp_path, mode=mode) as cache, browser.new_context() as context:
            attach(context, cache)
            page = context.new_page()
            assert page.goto(shop("/old"), wait_until="networkidle").status == 200
            assert (page.url, page.inner_text("h1")) == (shop("/shop/"), "10")
            assert page.evaluate("document.images[0].naturalWidth") > 0
            assert {cookie["name"] for cookie in context.cookies()} == {"sessionid", "b"}
            paths += shop.take()
            with pytest.raises(sync_api.Error):
                page.goto(shop("/absent" if mode == "offline" else "/loop"))
            shop.take()
    assert len(paths) == len(set(paths)) == 6


def test_one_users_reply_never_reaches_another(browser, shop, tmp_path):
    cache = crawlcache.Cache(tmp_path)
    seen = set()
    for name in ("ann", "bob", "ann"):
        with browser.new_context(http_credentials={"username": name, "password": "hunter22"}) as context:
            attach(context, cache)
            context.add_cookies([{"name": "user", "value": name, "url": shop()}])
            page = context.new_page()
            seen.add(page.goto(shop("/private")).text())
            page.evaluate("fetch('/leaf', {credentials: 'omit'})")
    assert len(seen) == 2
    assert [each.cookies for each in shop.seen if each.path == "/leaf"] == [{}, {}]
    assert not any("context-password" in each.headers for each in shop.seen)


def test_logins_stay_apart_and_replay(browser, origin, tmp_path):
    users = {}
    form = "<form method=post><input name=user><input type=password name=password><button>go</button></form>"

    def answer(seen):
        if seen.method == "POST":
            users[seen.cookies["sid"]] = seen.fields["user"]
            return redirect("/me")
        if seen.path == "/login":
            return Answer(form, headers=[("Set-Cookie", f"sid={secrets.token_hex(16)}")])
        return f"<h1>{users.get(seen.cookies.get('sid'))}</h1>"

    origin.answer = answer
    for name in ("ann", "bob", "ann"):
        with crawlcache.Cache(tmp_path) as cache, browser.new_context() as context:
            attach(context, cache)
            page = context.new_page()
            page.goto(origin("/login"))
            page.fill("[name=user]", name)
            page.fill("[name=password]", "hunter22")
            page.click("button")
            assert page.inner_text("h1") == name
            assert f"<h1>{name}</h1>" in snapshot(origin("/me"), context).html
    # For each user, once more to see that asking again changes nothing.
    assert origin.take().count("GET /me") == 4
    assert "<h1>None</h1>" in snapshot(origin("/me"), browser, tmp_path).html


def test_a_browser_starts_only_when_the_page_has_changed(browser, shop, tmp_path):
    cache, url = crawlcache.Cache(tmp_path), shop("/old#top")
    first = snapshot(url, browser, cache)
    assert "<h1>10#top</h1>" in first.html and not first.from_cache
    assert (first.url, first.replies) == (shop("/shop/#top"), [(shop("/shop/api"), 200, b'"10"')])
    for options, outcome in [({}, "hit"), ({"ttl": 0}, "revalidated")]:
        again = snapshot(url, no_browser, cache, **options)
        assert (again.outcome, again.html, again.url) == (outcome, first.html, first.url)
    shop.price = 11
    assert "<h1>11#top" in snapshot(url, lambda: browser, cache, ttl=0).html

    def click(page):
        page.goto(url)
        page.evaluate("document.title = innerWidth")

    for outcome in ("miss", "hit"):
        small = {"viewport": {"width": 300, "height": 200}}
        own = snapshot(url, browser, cache, render=click, key="titled", screenshot=True, **small)
        assert (own.outcome, own.screenshot[:4]) == (outcome, b"\x89PNG") and "<title>300" in own.html
    with pytest.raises(crawlcache.SettingError, match="key"):
        snapshot(url, browser, cache, render=click)

    assert cache.reject(own)
    shop.status = 500
    broken = snapshot(url, browser, cache, key="other")
    assert (broken.refusal, broken.flaw) == ("incomplete", f"{shop('/shop/api')}: status 500")


def test_a_contexts_cookies_and_storage_say_whose_page_it_is(browser, shop, tmp_path):
    cache = crawlcache.Cache(tmp_path)

    def heading(prepare, **options):
        with browser.new_context() as context:
            prepare(context)
            page = snapshot(shop("/shop/"), context, cache, **options)
            return page.html.partition("<h1>")[2].partition("<")[0], page.refusal or page.outcome

    def with_cookie(context):
        context.add_cookies([{"name": "user", "value": "ann", "url": shop()}])

    def with_storage(context):
        page = context.new_page()
        page.goto(shop("/leaf"))
        page.evaluate("localStorage.user = 'bob'")

    def with_database(context):
        page = context.new_page()
        page.goto(shop("/leaf"))
        page.evaluate("""new Promise(done => Object.assign(indexedDB.open('firebase'), {
            onupgradeneeded: event => event.target.result.createObjectStore('users').put('dee', 1),
            onsuccess: event => done(event.target.result.close())}))""")

    def with_header(context):
        context.set_extra_http_headers({"Authorization": "cat"})

    def with_later_header(context):
        snapshot(shop("/shop/"), context, cache)
        context.set_extra_http_headers({"Authorization": "eve"})

    users = [(id, "10"), (with_cookie, "10ann"), (with_storage, "10bob"), (with_header, "10cat")]
    for outcome, options in [("miss", {}), ("hit", {}), ("revalidated", {"ttl": 0})]:
        for prepare, text in users:
            assert heading(prepare, **options) == (text, outcome)
    assert [heading(with_database)[1] for _ in range(2)] == ["miss", "hit"]
    assert heading(with_later_header) == ("10eve", "miss")

    def with_script(context):
        context.add_init_script("localStorage.user = 'fay'")

    assert heading(with_script) == ("10fay", "incomplete")
    assert [heading(with_script, identity="fay") for _ in range(2)] == [("10fay", "miss"), ("10fay", "hit")]


def test_only_a_browsers_first_context_opens_a_page_for_a_hit(browser, shop, tmp_path):
    cache = crawlcache.Cache(tmp_path)

    def visit(user):
        with own.new_context(locale="de", extra_http_headers={"Authorization": "nobody"}) as context:
            opened = []
            context.on("page", lambda page: opened.append(page))
            context.set_extra_http_headers({"Authorization": user, "User-Agent": "iPhone"})
            page = snapshot(shop("/shop/"), context, cache)
            return page.html.partition("<h1>")[2].partition("<")[0], page.outcome, len(opened)

    with browser.browser_type.launch(**LAUNCH) as own:
        seen = [visit(user) for user in ("ann", "bob", "ann")]
    assert seen == [("10ann", "miss", 2), ("10bob", "miss", 1), ("10ann", "hit", 0)]


def test_credentials_given_to_an_attached_context_are_in_the_key(browser, shop, tmp_path):
    cache, seen = crawlcache.Cache(tmp_path), set()
    for name in ("ann", "bob"):
        with browser.new_context() as context:
            attach(context, cache)
            context.set_http_credentials({"username": name, "password": "hunter22"})
            seen.add(context.new_page().goto(shop("/private")).text())
    assert len(seen) == 2


@pytest.mark.parametrize("by_function", [False, True])
def test_a_check_never_goes_round_the_browsers_proxy(browser, origin, tmp_path, by_function):
    proxy = Origin()
    proxy.RequestHandlerClass, proxy.answer = Tunnel, lambda seen: "leaf"
    with browser.browser_type.launch(**LAUNCH, proxy={"server": proxy("")}) as proxied:
        for _ in range(2):
            snapshot(origin("/leaf"), (lambda: proxied) if by_function else proxied, tmp_path, ttl=0)
    proxy.stop()
    assert (sum("leaf" in seen for seen in proxy.take()), origin.take()) == (2, [])


def test_the_async_api_renders_a_page_once_for_many_callers(shop, tmp_path):
    async def main():
        cache = crawlcache.Cache(tmp_path)
        async with async_api.async_playwright() as playwright:
            browser = await playwright.chromium.launch(**LAUNCH)
            pages = await asyncio.gather(*(snapshot_async(shop("/old"), browser, cache) for _ in range(3)))
            assert sorted(page.outcome for page in pages) == ["hit", "hit", "miss"]
            shop.take()
            context = await browser.new_context()
            await attach(context, cache)
            page = await context.new_page()
            await page.goto(shop("/old"))
            assert (await page.inner_text("h1"), shop.take()) == ("10", [])
            assert (await snapshot_async(shop("/old"), no_browser, cache, ttl=0)).outcome == "revalidated"
            for user in ("ann", "bob"):
                context = await browser.new_context()
                await context.set_extra_http_headers({"Authorization": user})
                assert f"10{user}" in (await snapshot_async(shop("/shop/"), context, cache)).html

    # The synchronous API keeps a loop running on this thread.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, main()).result()


def test_scrapy_playwright_gets_snapshots_and_live_pages(shop, tmp_path):
    def crawl():
        program = Path(__file__).parent / "playwright_spider.py"
        command = [sys.executable, program, shop(), tmp_path / "cache", json.dumps(LAUNCH)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    first = crawl()
    assert first == {"plain": ["10", False], "ann": ["10ann", False], "live": ["10", False]}
    assert sum(each.path == "/shop/app.js" and "user" not in each.cookies for each in shop.seen) == 1
    # In the first run the live page shared its session with another, whose snapshot now stands in.
    for _ in range(2):
        shop.take()
        assert crawl() == {"plain": ["10", True], "ann": ["10ann", True], "live": ["10", False]}
    # A temporary redirect that a user got may have led to a login, so Ann's is asked for again.
    assert [seen.cookies.get("user") for seen in shop.seen] == ["ann"]
    assert shop.take() == ["GET /old"]


def test_sphinxs_search_renders_alike_by_command_and_by_playwright(browser, tmp_path):
    def command(*flags):
        line = [sys.executable, "-m", "crawlcache", "render", url, f"--cache={tmp_path}", "-o=json", *flags]
        return json.loads(subprocess.run(line, capture_output=True, timeout=120).stdout)

    with serve(PYTHON.root) as base:
        url = f"{base}search.html?q=zoneinfonotfounderror"
        first, again = command(), command("--mode=refresh")
    assert "library/zoneinfo.html" in first["html"] and "Search finished" in first["html"]
    assert (first["flaw"], again["cache"], again["html"]) == (None, "revalidated", first["html"])
    page = snapshot(url, browser, crawlcache.Cache(tmp_path, mode="offline"))
    assert "library/zoneinfo.html" in page.html and page.flaw is None


def test_the_three_layer_example(tmp_path):
    example = Path(__file__).parents[2] / "examples/three_layers.py"
    done = subprocess.run(
        [sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr
    lamp = [json.loads(line) for line in done.stdout.splitlines() if '"Desk lamp"' in line]
    assert [record["price"] for record in lamp] == [24.5, 19.9]
    assert "Rendered  6 pages; 7 renders made" in done.stdout


def test_pages_of_one_context_follow_its_searches(origin, browser, tmp_path):
    searches = {}

    def answer(seen):
        path, _, query = seen.target.partition("?")
        visitor = seen.cookies.get("sitzung") or secrets.token_hex(12)
        if query:
            searches[visitor] = query
        headers = [] if seen.cookies else [("Set-Cookie", f"sitzung={visitor}; Path=/; HttpOnly")]
        return Answer(f"<h1>{path} {searches.get(visitor)}</h1>", headers=headers)

    def run(query, *paths):
        with browser.new_context() as context, crawlcache.Cache(tmp_path) as cache:
            pages = [snapshot(origin(path), context, cache) for path in (f"/suche?{query}", *paths)]
        assert all(f"{path} {query}<" in page.html for path, page in zip(paths, pages[1:], strict=True))
        return [page.outcome for page in pages]

    origin.answer = answer
    assert run("w=a", "/zwei") == ["miss", "miss"]
    assert run("w=a", "/zwei", "/drei") == ["hit", "hit", "miss"]
    assert run("w=b", "/zwei") == ["miss", "miss"]
    run("w=a", "/drei", "/zwei")
