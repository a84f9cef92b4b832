"""`crawlcache ui`, in Chromium."""

import base64
import json
import shutil
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from origin import Answer, redirect
from playwright.sync_api import expect, sync_playwright

import crawlcache
from crawlcache.requests import CachedSession

COMMAND = [sys.executable, "-m", "crawlcache"]
PIXEL = base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Ui:
    def __init__(self, folder, origin, page):
        self.folder, self.origin, self.page = folder, origin, page
        self.cache = crawlcache.Cache(folder, mode="refresh")
        self.pages = {}
        origin.answer = lambda seen: self.pages.get(seen.path, Answer("no", 404))
        command = [*COMMAND, "ui", f"--cache={folder}", "--listen=0", "--output=json"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.url = json.loads(self.server.stdout.readline())["url"]

    def store(self, pages, **settings):
        self.pages |= pages
        with (
            crawlcache.Cache(self.folder, mode="refresh", **settings) as cache,
            CachedSession(cache) as session,
        ):
            for path in pages:
                session.get(self.origin(path), allow_redirects=False)

    def run(self, *arguments):
        subprocess.run([*COMMAND, f"--cache={self.folder}", *arguments], check=True, capture_output=True)

    def open(self, place):
        self.page.goto(f"{self.url}#/{place}")
        return self.page

    def key(self, path):
        return self.cache.get(self.origin(path)).key

    def status(self, method, path, home=None, **headers):
        path = (urlsplit(self.url).path if home is None else home) + path[1:]
        connection = HTTPConnection(urlsplit(self.url).netloc)
        connection.request(method, path, headers={name.replace("_", "-"): it for name, it in headers.items()})
        return connection.getresponse().status


@pytest.fixture
def ui(tmp_path, origin, browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=15_000)
    ui = Ui(tmp_path / "cache", origin, page)
    yield ui
    page.close()
    ui.server.terminate()
    assert (ui.server.wait(), errors) == (0, [])


def book(title, price):
    return f"<title>Shop</title><h1>{title}</h1><p>Only <b class=price>{price}</b> euros"


def test_the_overview_shows_savings_and_ages_and_removes_a_site(ui):
    expect(ui.open("").get_by_text("Nothing is stored yet")).to_be_visible()
    ui.store({"/a": "a" * 3000, "/b": "b" * 2000})
    ui.run("get", ui.origin("/a"))
    page = ui.page
    page.reload()
    expect(page.locator(".layer").first).to_contain_text("3 kB not downloaded")
    expect(page.get_by_text("33% of 3 requests")).to_be_visible()
    row = page.locator(".sites tbody tr")
    expect(row).to_contain_text("5 kB")
    expect(row.get_by_role("img")).to_have_accessible_name(
        "Under a day: 2, Under a week: 0, Under 30 days: 0, Older: 0"
    )
    row.get_by_role("button").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
    assert list(ui.cache) == []


def test_search_diff_and_removal_by_keyboard(ui):
    cookie = [("Set-Cookie", "id=hush-hush"), ("X-Shelf", "seven")]
    ui.store(
        {"/about": "about", "/books/dune": book("Dune", 12), "/books/émma": "e", "/old": redirect("/about")}
    )
    ui.store({"/books/dune": Answer(book("Dune", 9), headers=cookie)})
    page = ui.open("")
    press, rows, title = page.keyboard.press, page.locator(".entry"), page.locator(".detail h1")
    expect(page.locator(".layer")).to_have_count(3)
    press("/")
    page.keyboard.type("BOOKS")
    expect(rows).to_have_count(2)
    expect(title).to_contain_text("mma")
    press("Enter")
    press("ArrowDown")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("Dune")
    press("l")
    expect(page.get_by_role("tabpanel")).to_contain_text("seven")
    assert "hush" not in page.content()
    press("l")
    press("l")
    expect(page.locator("pre del")).to_have_text("12")
    page.reload()
    expect(page.locator("pre ins")).to_have_text("9")

    expect(ui.open("replies?changed=yes").locator(".entry")).to_have_count(1)
    expect(ui.open("replies?q=books").locator(".entry")).to_have_count(2)
    press("j")
    expect(title).to_contain_text("dune")
    press("Delete")
    press("Enter")
    assert len(list(ui.cache)) == 4
    press("Delete")
    press("Tab")
    press("Enter")
    expect(rows).to_have_count(1)
    assert ui.cache.get(ui.origin("/books/dune")) is None
    for query, found in [
        ("q=Émma", "/books/émma"),
        ("status=3", "/old"),
        ("q=*out", "/about"),
        (f"q={ui.origin('/a')}", "/about"),
    ]:
        expect(ui.open(f"replies?{query}").locator(".entry .clip").first).to_have_text(found)
        expect(rows).to_have_count(1)


def test_the_keyboard_reaches_the_list_and_the_preview(ui):
    ui.store({"/about": "about", "/long": "<p>line" * 300})
    page = ui.open("")
    expect(page.locator(".layer")).to_have_count(3)
    page.keyboard.type("/long\n")
    expect(page.locator(".entry")).to_be_focused()
    first_line = page.frame_locator("iframe").locator("p").first
    expect(first_line).to_be_in_viewport()
    page.frames[1].wait_for_load_state()
    page.keyboard.press("PageDown")
    expect(first_line).not_to_be_in_viewport()
    first_line.click()
    page.keyboard.press("l")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Headers")


def test_a_long_list_goes_on_as_it_is_scrolled(ui):
    ui.store({f"/{number:03}": "page" for number in range(70)})
    page = ui.open("replies")
    expect(page.get_by_text("50 so far")).to_be_visible()
    page.locator(".entry").last.scroll_into_view_if_needed()
    expect(page.get_by_text("70 in all")).to_be_visible()
    expect(ui.open("replies?q=/069").locator(".entry")).to_have_count(1)


def test_selector_sets_show_what_they_extract(ui, tmp_path):
    ui.store({"/dune": book("Dune", 9), "/emma": book("Emma <i>&lt;u></i>", 14), "/about": "<p>About us"})
    (tmp_path / "schema.json").write_text('{"title": "string", "price": "number"}')
    (tmp_path / "examples.json").write_text(
        json.dumps({"url": ui.origin("/dune"), "records": {"title": "Dune", "price": 9}})
    )
    ui.run(
        "extract",
        ui.origin("/dune"),
        f"--schema={tmp_path}/schema.json",
        f"--examples={tmp_path}/examples.json",
    )
    page = ui.open("selectors")
    expect(page.locator(".records td")).to_have_text(["Dune", "9", "/dune", "Emma <u>", "14", "/emma"])
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No selectors yet")).to_be_visible()


def test_a_snapshot_shows_its_parts_and_goes_with_its_reply(ui, tmp_path):
    script = "fetch('/stock').then(r => r.json()).then(it => document.body.innerHTML = `<h1>${it.left} left`)"
    ui.pages |= {
        "/": f"<body><script>{script}</script>",
        "/stock": Answer('{"left": 3}', type="application/json"),
    }
    for _ in range(2):
        ui.run("render", ui.origin("/"), f"--screenshot={tmp_path}/page.png")
    expect(ui.open("").locator(".layer").nth(1)).to_contain_text("1 render saved")
    page = ui.open("snapshots")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("3 left")
    page.get_by_role("tab", name="Screenshot").click()
    expect(page.get_by_alt_text("The screenshot")).not_to_have_js_property("naturalWidth", 0)
    page.get_by_role("tab", name="Data").click()
    expect(page.get_by_role("tabpanel")).to_contain_text('{"left": 3}')
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "index.html"
    assert "<h1>3 left" in download.value.path().read_text()
    assert ui.status("DELETE", f"/api/entry/{next(ui.cache.entries('*/stock')).key}") == 200
    expect(ui.open("snapshots?status=2").get_by_text("Nothing matches")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(ui):
    page = ui.open("")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body > header")).not_to_have_css("background-color", "rgb(255, 255, 255)")
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body > header")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_cached_page_runs_nothing_and_opens_no_connection(ui):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        out = f"http://127.0.0.1:{outside.getsockname()[1]}/"
        ran = "document.documentElement.dataset.ran = 1"
        html = f"""<meta http-equiv=refresh content="0;url={out}"><link rel=preconnect href={out}>
            <link rel=prefetch href={out}><link rel=stylesheet href={out}><link rel=stylesheet href=css/site.css>
            <style>@import "{out}"; p {{ background: url({out}) }}</style>
            <body onload="{ran}"><h1>Hello</h1><p>Text<script>{ran}</script><script src={out}></script>
            <img src={out} srcset="{out} 1x" onerror="{ran}"><img id=own src=/pixel.gif><a href={out} ping={out}>link</a>
            <iframe src={out}></iframe><object data={out}></object><video src={out} autoplay></video>
            <svg><style><link rel=preconnect href={out}></style><image href={out} /></svg>
            <form action={out}><button>send</button></form>"""
        svg = f"""<svg xmlns="http://www.w3.org/2000/svg"><script>{ran}</script><image href="{out}"/></svg>"""
        ui.store({
            "/": Answer(html, headers=[("X-Note", f"<img src={out}>")]),
            "/css/site.css": Answer("@import 'more.css';", type="text/css"),
            "/css/more.css": Answer("h1 { color: rgb(1, 2, 3) }", type="text/css"),
            "/pixel.gif": Answer(PIXEL, type="image/gif"),
            "/logo.svg": Answer(svg, type="image/svg+xml"),
        })  # fmt: skip
        ui.origin.take()
        page = ui.open("replies")
        frame = page.frame_locator("iframe")
        expect(frame.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
        expect(frame.locator("#own")).to_have_js_property("naturalWidth", 1)
        frame.get_by_role("button").click()
        frame.get_by_role("link").click()
        assert frame.locator("html").get_attribute("data-ran") is None
        for tab in ["Headers", "Source"]:
            page.get_by_role("tab", name=tab).click()
            expect(page.get_by_role("tabpanel")).to_contain_text(f"<img src={out}")
        for path in ["/", "/logo.svg"]:
            page.goto(f"{ui.url}preview/{ui.key(path)}")
            assert page.locator(":root").get_attribute("data-ran") is None
        time.sleep(0.3)
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()
    assert ui.origin.take() == []


def test_another_site_can_neither_read_nor_remove(ui):
    ui.store({"/": "page", "/pixel.gif": Answer(PIXEL, type="image/gif")})
    path = f"/api/entry/{ui.key('/')}"
    ui.page.goto(ui.origin("/"))
    attempts = """async ([entry, image]) => (await Promise.allSettled([
        fetch(entry), fetch(entry, {method: "DELETE"}), Object.assign(new Image(), {src: image}).decode(),
    ])).map((each) => each.status)"""
    assert (
        ui.page.evaluate(attempts, [ui.url + path[1:], f"{ui.url}preview/{ui.key('/pixel.gif')}"])
        == ["rejected"] * 3
    )
    assert ui.status("DELETE", path, Origin=ui.origin("")) == 403
    assert ui.status("GET", path, Host="other.example") == 403
    assert ui.status("POST", path) == 404
    assert ui.status("GET", path) == 200


def test_nothing_is_served_without_the_secret_in_the_address(ui):
    ui.store({"/": "page"})
    entry, home = f"/api/entry/{ui.key('/')}", urlsplit(ui.url).path
    for wrong in ["/", "//", f"/{'0' * 32}/", f"{home[:-2]}/"]:
        for method, path in [("GET", "/"), ("GET", "/api/replies"), ("GET", entry), ("DELETE", entry)]:
            assert ui.status(method, path, wrong) == 403
    assert ui.status("GET", entry) == 200
    other = Ui(ui.folder, ui.origin, ui.page)
    try:
        assert other.status("GET", entry, home) == 403
    finally:
        other.server.terminate()
        other.server.wait()


def test_bad_requests_and_addresses_are_refused(ui):
    for path in ["/api/entry/x", "/api/replies?after=x", "/api/replies?status=999", "/api/replies?site=a/b"]:
        assert ui.status("GET", path) == 400
    assert ui.status("DELETE", "/api/site") == 400
    expect(ui.open("replies?key=1").get_by_text("That is not in the cache.")).to_be_visible()
    for listen, message in [("0.0.0.0:0", "loopback only"), (urlsplit(ui.url).netloc, "cannot listen")]:
        ran = subprocess.run(
            [*COMMAND, "ui", f"--cache={ui.folder}", f"--listen={listen}"], capture_output=True, text=True
        )
        assert ran.returncode != 0 and message in ran.stderr


@pytest.mark.parametrize("flags", [[], ["--cache=empty"]], ids=["default", "empty"])
def test_a_cache_with_nothing_yet_opens_and_its_hints_name_it(browser, tmp_path, flags):
    (tmp_path / "empty").mkdir()
    command = [*COMMAND, "ui", "--listen=0", "--output=json"]
    with subprocess.Popen([*command, *flags], cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url, page = json.loads(server.stdout.readline())["url"], browser.new_page()
            for place in ("", "selectors"):
                page.goto(f"{url}#/{place}")
                hint = page.get_by_text("crawlcache extract" if place else "crawlcache crawl")
                expect(hint).to_contain_text(f"--cache '{tmp_path / ('empty' if flags else 'tmp')}")
            page.close()
        finally:
            server.terminate()
    mistyped = subprocess.run([*command, "--cache=emtpy"], cwd=tmp_path, capture_output=True, text=True)
    assert "there is no cache there" in mistyped.stderr
