"""The doors that are not Python's, behind the interface of `clients`."""

import atexit
import functools
import gzip
import json
import shutil
import subprocess
import threading
import weakref
import zlib
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urljoin

import brotli
import pytest
import requests
from clients import Client, Got, Requests, run
from playwright.async_api import async_playwright
from proxies import Proxy

import crawlcache
from crawlcache.adapter import CacheInfo

REQWEST_CLIENT = Path(__file__).parents[2] / "target/debug/examples/reqwest_client"
DECODERS = {"gzip": gzip.decompress, "deflate": zlib.decompress, "br": brotli.decompress}
FLAGS = {"secret_params": "secret-param", "ignore_params": "ignore-param", "ignore_cookies": "ignore-cookie"}


def duration(seconds):
    return f"{max(1, round(seconds * 1e6))}us" if isinstance(seconds, int | float) else seconds


def chosen(cache):
    usual = crawlcache.Cache("memory:")._options
    options = {name: value for name, value in cache._options.items() if value != usual.get(name)}
    return {name: duration(value) if name == "ttl" else value for name, value in options.items()}


def control():
    return {
        name: duration(value) if name == "ttl" else value
        for name, value in (crawlcache.adapter._CONTROL.get() or {}).items()
    }


def marks(outcome, reason, age):
    return SimpleNamespace(
        from_cache=outcome not in ("miss", "bypass"), cache_info=CacheInfo(outcome, reason, age, "", "")
    )


class Proxied(Requests):
    """requests through the proxy. Clients of one `Cache` share one process."""

    proxies = weakref.WeakKeyDictionary()  # noqa: RUF012

    def __init__(self, cache):
        super().__init__(None)
        self.session.trust_env, self.proxy, self.owns_proxy = (
            False,
            None,
            cache is not None and cache not in self.proxies,
        )
        if self.owns_proxy:
            flags = [
                f"--{FLAGS.get(name, name.replace('_', '-'))}={','.join(value) if isinstance(value, list | tuple) else value}"
                for name, value in chosen(cache).items()
            ]
            self.proxies[cache] = Proxy(cache._location, Path(cache._location).parent / "ca", *flags)
        if cache is not None:
            self.proxy = self.proxies[cache]
            self.session.proxies = {"http": self.proxy.url}

    def request(self, method, url, headers=None, body=None, follow=True):
        ours = {f"Crawlcache-{name}": str(value) for name, value in control().items()}
        got = super().request(method, url, {**(headers or {}), **ours}, body, follow)
        if self.proxy is None:
            return got
        told = dict(part.partition("=")[::2] for part in got.response.headers["Cache-Status"].split("; "))
        if told["detail"] == "offline-miss":
            raise crawlcache.OfflineMiss(got.text)
        if "age" not in told and "fwd-status" not in told:
            raise requests.ConnectionError(got.text)
        if "age" in told:
            outcome = "stale" if "stale" in told else "hit" if "hit" in told else "revalidated"
        else:
            outcome = (
                "bypass" if told["fwd"] in ("bypass", "method") and told["detail"] != "login" else "miss"
            )
        lines = [line for line in got.headers if line[0] != "Cache-Status"]
        return Got(
            got.status,
            got.reason,
            lines + [("Content-Length", got.length)] * bool(got.length),
            got.body,
            got.url,
            got.history,
            marks(outcome, told["detail"], float(told.get("age", 0))),
        )

    def flush(self):
        if self.owns_proxy:
            self.proxy.flush()

    def close(self):
        super().close()
        if self.owns_proxy:
            self.owns_proxy = False
            self.proxy.stop()


class Reqwest(Client):
    def __init__(self, cache):
        options, self.jar, arguments = chosen(cache) if cache is not None else {}, {}, []
        if unknown := {name for name, value in options.items() if value} - {"mode", "ttl", "methods"}:
            pytest.fail(f"the example takes no {unknown}")
        if cache is not None:
            arguments = [
                cache._location,
                options.get("mode") or "replay",
                duration(options.get("ttl") or "24h"),
                *(options.get("methods") or ["GET", "HEAD"]),
            ]
        self.process = subprocess.Popen(
            [REQWEST_CLIENT, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, asked):
        print(json.dumps(asked), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def got(self, answer):
        if error := answer.get("error"):
            raise (crawlcache.OfflineMiss if "offline" in error else ConnectionError)(error)
        self.jar = dict(pair.split("=", 1) for pair in (answer["cookies"] or "").split("; ") if pair)
        lines, info = [tuple(line) for line in answer["headers"]], answer["info"] and marks(*answer["info"])
        # This reqwest is built without decoders.
        body = DECODERS.get(dict(lines).get("content-encoding"), bytes)(answer["body"].encode("latin-1"))
        return Got(answer["status"], None, lines, body, answer["url"], None, info)

    def request(self, method, url, headers=None, body=None, follow=True):
        return self.got(
            *self.send(
                [
                    {
                        "method": method,
                        "url": url,
                        "headers": headers,
                        "body": body and body.decode("latin-1"),
                        "follow": follow,
                        "control": control(),
                    }
                ]
            )
        )

    def get_all(self, urls, at_once=16):
        return [self.got(answer) for answer in self.send_all(urls)]

    def texts(self, urls):
        return [answer.get("body") for answer in self.send_all(urls)]

    def send_all(self, urls):
        return self.send([{"method": "GET", "url": url, "follow": True} for url in urls])

    def cookies(self):
        return self.jar

    def close(self):
        self.process.communicate(timeout=10) if self.process.returncode is None else None


class Browser(Client):
    """A page of a context of its own, whose script makes the requests."""

    FETCH = """async ([url, options]) => {
        const reply = await fetch(url, options);
        return [reply.status, reply.url, await reply.text()];
    }"""

    @staticmethod
    @functools.cache
    def chromium():
        async def launch():
            playwright = await async_playwright().start()
            options = {"executable_path": shutil.which("chromium"), "args": ["--disable-quic"]}
            return playwright, await playwright.chromium.launch(**options)

        playwright, browser = run(launch())
        atexit.register(lambda: [run(browser.close()), run(playwright.stop())])
        return browser

    def __init__(self, cache):
        self.context, self.page, self.turn = run(self.chromium().new_context()), None, threading.Lock()
        if cache:
            run(crawlcache.playwright.attach(self.context, cache))

    async def open_blank_page(self, url):
        page = await self.context.new_page()
        await page.route(
            url, lambda route: route.fulfill(body="<link rel=icon href=data:,>", content_type="text/html")
        )
        await page.goto(url)
        return page

    def request(self, method, url, headers=None, body=None, follow=True):
        with self.turn:
            self.page = self.page or run(self.open_blank_page(urljoin(url, "/blank")))
        options = {"method": method, "headers": headers or {}, "body": body and body.decode()}
        status, url, text = run(self.page.evaluate(self.FETCH, [url, options]))
        return Got(status, None, [], text.encode(), url, None, None)

    def close(self):
        run(self.context.close())
