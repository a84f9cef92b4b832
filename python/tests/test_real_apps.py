"""Real applications on loopback: each visitor gets the same pages with the cache as without it."""

import hashlib
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from lxml import html
from origin import closed_port

import crawlcache

APPS = Path(__file__).with_name("apps")
WIKI_PAGES = ("start", "tea", "coffee", "staff:plans", "staff:pay")
# Each run is a list of visitors. "eve" gives a wrong password, and `None` gives none.
RUNS = [["ann", "bob", None], ["ann", "bob", None], [None, "eve", "bob", "ann"]]
LEAST_HIT_RATE = 0.6
TOKENS_AND_CLOCKS = re.compile(
    r'(name="(?:csrfmiddlewaretoken|csrf_token|sectok|znak)"[^>]* value=")[^"]*'
    r"|(sectok=)\w*|(taskrunner\.php\?id=[^&]*&amp;)\d+"
)


class Visitor:
    """Notes each page that it is shown, and whether each GET was a hit."""

    def __init__(self, session, base, name):
        self.session, self.base, self.name = session, base, name
        self.password = "a guess" if name == "eve" else f"{name}'s password"
        self.pages, self.hits = [], []

    def request(self, method, path, **options):
        response = self.session.request(method, self.base + path, timeout=20, **options)
        text = TOKENS_AND_CLOCKS.sub(lambda found: found[found.lastindex], response.text)
        self.pages.append((f"{method} {path.partition('sectok')[0]}", response.status_code, text))
        hops = [hop for hop in [*response.history, response] if hop.request.method == "GET"]
        self.hits += [getattr(hop, "from_cache", False) for hop in hops]
        return html.fromstring(response.text)

    def get(self, *paths):
        return [self.request("GET", path) for path in paths][-1]

    def submit(self, page, path, **fields):
        """Posts the fields, with the hidden ones of the page's forms that post."""
        hidden = page.xpath("//form[@method='post']//input[@type='hidden'][@name][@value]")
        return self.request("POST", path, data={it.name: it.value for it in hidden} | fields)


def visit_django(visitor):
    page = visitor.get("/admin/")
    if visitor.name:
        page = visitor.submit(page, "/admin/login/", username=visitor.name, password=visitor.password)
    pages = [
        "/admin/",
        "/admin/auth/",
        "/admin/auth/user/",
        "/admin/auth/group/?q=read",
        "/admin/auth/group/",
    ]
    page = visitor.get(*pages, "/admin/auth/group/1/change/")
    visitor.submit(page, "/i18n/setlang/", language="de" if visitor.name == "ann" else "fr", next="/admin/")
    visitor.submit(visitor.get(*pages), "/admin/logout/")
    visitor.get("/admin/")


def visit_flask(visitor):
    page = visitor.get("/notes/1")
    if visitor.name:
        visitor.submit(page, "/login", name=visitor.name, password=visitor.password)
    notes = [f"/notes/{number}" for number in range(1, 6)]
    visitor.submit(visitor.get(*notes, "/topic"), "/topic", topic=f"the hobby of {visitor.name}")
    visitor.get(*notes, "/logout", "/notes/2")


def visit_php(visitor):
    wares = [f"/towar/{number}" for number in range(5)]
    page = visitor.get("/", wares[0], "/wejscie")
    if visitor.name:
        visitor.submit(page, "/wejscie", kto=visitor.name, tajne=visitor.password)
    visitor.get(*wares, "/waluta?na=" + ("EUR" if visitor.name == "ann" else "USD"), *wares)
    for phrase in ("herbata", "kawa"):
        visitor.request("POST", "/szukaj", data={"fraza": phrase})
        visitor.get("/wyniki?strona=2", "/wyniki?strona=3")
    visitor.get("/wyjscie", wares[1])


def visit_dokuwiki(visitor):
    page = visitor.get("/doku.php?id=start&do=login")
    if visitor.name:
        visitor.submit(page, "/doku.php?id=start", u=visitor.name, p=visitor.password)
    visitor.get(*[f"/doku.php?id={name}" for name in WIKI_PAGES], "/doku.php?id=start&do=index")


def python_app(name):
    return lambda folder, port: [sys.executable, APPS / name, folder, str(port)]


def php_app(name):
    def command(folder, port):
        return ["php", "-d", f"session.save_path={folder}", "-S", f"127.0.0.1:{port}", APPS / name]

    return command


def dokuwiki(folder, port):
    for name in (
        "attic",
        "cache",
        "index",
        "locks",
        "log",
        "media",
        "media_attic",
        "media_meta",
        "meta",
        "tmp",
    ):
        (folder / name).mkdir()
    (folder / "pages/staff").mkdir(parents=True)
    for name in WIKI_PAGES:
        (folder / f"pages/{name.replace(':', '/')}.txt").write_text(
            f"====== {name} ======\nAll about {name}."
        )
    (folder / "local.php").write_text(f"<?php $conf['savedir'] = '{folder}'; $conf['useacl'] = 1;")
    (folder / "acl.auth.php").write_text("* @ALL 1\nstaff:* @ALL 0\nstaff:* ann 2\nstaff:plans bob 1\n")
    digests = {name: hashlib.md5(f"{name}'s password".encode()).hexdigest() for name in ("ann", "bob")}
    users = [f"{name}:{digest}:{name}:{name}@example.com:user\n" for name, digest in digests.items()]
    (folder / "users.auth.php").write_text("".join(users))
    command = php_app("dokuwiki.php")(folder, port)
    return [*command[:-1], "-t", "/usr/share/dokuwiki", command[-1]]


@contextmanager
def serving(app, folder):
    folder.mkdir()
    port, log = closed_port(), folder / "server.log"
    with log.open("w") as output:
        environment = os.environ | {"WIKI": str(folder)}
        server = subprocess.Popen(app(folder, port), env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 30
        while not is_listening(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("app", "visit", "sign_of_login"),
    [
        pytest.param(python_app("django_site.py"), visit_django, "<strong>{}</strong>", id="Django"),
        pytest.param(python_app("flask_site.py"), visit_flask, "<nav>{}<", id="Flask-WTF"),
        pytest.param(php_app("shop.php"), visit_php, "<nav>{},", id="PHP"),
        pytest.param(dokuwiki, visit_dokuwiki, "<bdi>{}</bdi>", id="DokuWiki"),
    ],
)
def test_each_visitor_gets_the_pages_of_an_uncached_client(app, visit, sign_of_login, tmp_path, request):
    def visited(session, name):
        with session:
            visitor = Visitor(session, base, name)
            visit(visitor)
            return visitor

    with serving(app, tmp_path / "site") as base:
        # DokuWiki builds a page's metadata on its first view.
        visited(requests.Session(), "ann")
        expected = {name: visited(requests.Session(), name).pages for name in RUNS[-1]}
        for name, pages in expected.items():
            is_logged_in = any(sign_of_login.format(name) in text for *_, text in pages)
            assert is_logged_in == (name in ("ann", "bob")), name
        assert visited(requests.Session(), "bob").pages == expected["bob"], "a token or a clock is left in"

        rates = []
        for number, names in enumerate(RUNS, 1):
            with crawlcache.Cache(tmp_path / "cache") as cache:
                visitors = [visited(crawlcache.requests.CachedSession(cache), name) for name in names]
            for visitor in visitors:
                for got, page in zip(visitor.pages, expected[visitor.name], strict=True):
                    assert got == page, f"run {number}, {visitor.name}"
            hits = [hit for visitor in visitors for hit in visitor.hits]
            rates.append(sum(hits) / len(hits))

    print(f"{request.node.callspec.id}: hits among the GETs of each run:", *(f"{it:.0%}" for it in rates))
    assert rates[1] >= LEAST_HIT_RATE
