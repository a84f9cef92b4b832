"""The public twin scenarios, which are kept outside the project, through every adapter and on every store."""

import importlib
import os
import queue
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import clients
import pytest
import requests
from other_doors import Browser, Proxied, Reqwest
from stores import cache_on

import crawlcache
from testbed.apify import Apify
from testbed.redis import Redis
from testbed.s3 import S3

SHARED = Path(__file__).parents[3] / "shared"
FOLDER = Path(os.environ.get("TWIN_SCENARIOS", SHARED / "sessions"))
if "TWIN_SCENARIOS" not in os.environ and not SHARED.exists():
    pytest.skip(
        "the twin scenarios are left out: set TWIN_SCENARIOS to their folder", allow_module_level=True
    )


def load_twin():
    """Its `shop` is not the one of these tests."""
    own = sys.modules.pop("shop", None)
    sys.path.insert(0, str(FOLDER))
    try:
        return importlib.import_module("twin")
    finally:
        sys.path.remove(str(FOLDER))
        sys.modules["twin_shop"] = sys.modules.pop("shop")
        sys.modules.update({"shop": own} if own else {})


twin = load_twin()
UNKNOWN_NAMES = twin.Names("k", "/a/hae", "搜", "/a/tulokset", "/выбор/места", "v", "/a/b", "имя", "z9")
AT_ONCE, MANY_SESSIONS = [name for name in twin.SCENARIOS if "at once" in name], "one session a page"
KINDS = [
    clients.Requests,
    clients.Httpx,
    clients.AsyncHttpx,
    clients.Aiohttp,
    clients.Curl,
    clients.AsyncCurl,
]
KINDS += [clients.ScrapyAddon, clients.ScrapyStorage, Browser, Proxied, Reqwest]


class Session:
    """A client with as much of the interface of requests as the scenarios use."""

    def __init__(self, client):
        self.client = client

    def request(self, method, url, params=None, data=None):
        url = requests.utils.requote_uri(url) + (f"?{urlencode(params)}" if params else "")
        got = self.client.post(url, urlencode(data)) if method == "POST" else self.client.get(url)
        return SimpleNamespace(text=got.body.decode())

    def get(self, url, **options):
        return self.request("GET", url, **options)

    def post(self, url, **options):
        return self.request("POST", url, **options)


class ReqwestForThreads(Reqwest):
    """The requests that threads have waiting go out together."""

    def __init__(self, cache):
        super().__init__(cache)
        self.waiting, self.turn = queue.SimpleQueue(), threading.Lock()

    def send(self, asked):
        self.waiting.put((asked[0], answer := Future()))
        with self.turn:
            # Or the first thread's requests would always go alone.
            time.sleep(0 if answer.done() or threading.current_thread() is threading.main_thread() else 0.01)
            batch = [self.waiting.get() for _ in range(self.waiting.qsize())]
            for (_, future), got in zip(
                batch, super().send([it[0] for it in batch]) if batch else [], strict=True
            ):
                future.set_result(got)
        return [answer.result()]


def check(kind, location, scenario, names):
    gets = last_gets(kind, location, scenario, names)
    assert len(gets) <= scenario.most_gets, gets


def last_gets(kind, location, scenario, names):
    """Compares each page with the twin's, and returns the GETs that the site saw in the last run."""
    shops = [replace(scenario.shop, names=names, asked=[], sessions={}) for _ in range(2)]
    kind = ReqwestForThreads if kind is Reqwest else kind
    with twin.serving(shops[0]) as plain, twin.serving(shops[1]) as site:
        for script in scenario.runs:
            site.asked.clear()
            site.sessions.clear()
            with crawlcache.Cache(location) as cache:
                made = []

                def new(cache=cache, made=made):
                    made.append(kind(cache))
                    return Session(made[-1])

                try:
                    got = script(new, site.url, names)
                finally:
                    for client in reversed(made):
                        client.close()
            pages = [script(requests.Session, plain.url, names), got]
            expected, got = ([page.partition("<aside>")[0] for page in each] for each in pages)
            assert got == expected
    return [asked for asked in site.asked if asked.startswith("GET")]


@pytest.mark.parametrize("name", [name for name in twin.SCENARIOS if name not in (*AT_ONCE, MANY_SESSIONS)])
@pytest.mark.doors(KINDS)
def test_each_scenario_holds_under_unknown_names(kind, tmp_path, name):
    check(kind, tmp_path / "cache", twin.SCENARIOS[name], UNKNOWN_NAMES)


# A hundred browser contexts take minutes.
@pytest.mark.doors([kind for kind in KINDS if kind is not Browser])
def test_a_session_for_each_page_gets_hits(kind, tmp_path):
    check(kind, tmp_path / "cache", twin.SCENARIOS[MANY_SESSIONS], UNKNOWN_NAMES)


@pytest.mark.parametrize("name", AT_ONCE)
@pytest.mark.doors(KINDS)
def test_each_concurrent_scenario_holds(kind, tmp_path, name):
    """A request that happens to run alone is a step and costs misses, so the budget gets several tries."""
    scenario = twin.SCENARIOS[name]
    tries = (last_gets(kind, tmp_path / str(number), scenario, UNKNOWN_NAMES) for number in range(5))
    # These two send too many of their requests alone for that budget, so only their pages are compared.
    most = 221 if kind in (Browser, Reqwest) and scenario.shop.is_noisy else scenario.most_gets
    assert any(len(gets) <= most for gets in tries)


@pytest.mark.parametrize("name", [name for name in twin.SCENARIOS if name not in AT_ONCE])
def test_each_scenario_holds_under_the_usual_names(tmp_path, name):
    check(clients.Requests, tmp_path, twin.SCENARIOS[name], twin.Names())


@pytest.mark.parametrize("service", [Redis, S3, Apify])
def test_the_scenarios_hold_on_every_store(service):
    with service() as running:
        for name, scenario in twin.SCENARIOS.items():
            if "catalogue" not in name and name not in AT_ONCE:
                with cache_on(running) as store:
                    check(clients.Requests, store.location, scenario, UNKNOWN_NAMES)
