"""`crawlcache.apify`, beside Apify's own packages."""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import apify_client
import pytest
from apify.scrapy import apply_apify_settings
from apify.scrapy.extensions import _httpcache as theirs
from crawlee.configuration import Configuration
from crawlee.storage_clients import FileSystemStorageClient
from scrapy import Request
from scrapy.http import HtmlResponse
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.utils.request import RequestFingerprinter
from stores import cache_on

import crawlcache
from crawlcache.apify import Addon, ApifyCacheStorage, get_kvs_name
from testbed.apify import TOKEN, Apify

STORE = "httpcache-my-spider-x"
OURS = "crawlcache.apify.ApifyCacheStorage"
HOUR = 3600


@pytest.fixture
def platform():
    with Apify() as service, cache_on(service) as service.relay:
        yield service


@pytest.fixture
def local(platform, monkeypatch, tmp_path):
    monkeypatch.delenv("APIFY_IS_AT_HOME")
    monkeypatch.setenv("APIFY_LOCAL_STORAGE_DIR", str(tmp_path))
    return tmp_path / "key_value_stores" / STORE


@pytest.fixture(params=["platform", "local"])
def anywhere(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def records(platform):
    client = apify_client.ApifyClient(TOKEN, api_url=os.environ["APIFY_API_BASE_URL"])
    return client.key_value_store(client.key_value_stores().get_or_create(name=STORE).id)


def spider(name="my_spider.x"):
    crawler = SimpleNamespace(request_fingerprinter=RequestFingerprinter(), signals=SignalManager())
    return SimpleNamespace(name=name, crawler=crawler)


def opened(name="my_spider.x", **settings):
    storage = ApifyCacheStorage(Settings(settings))
    storage.open_spider(spider(name))
    return storage


def request(page):
    return Request(f"https://example.com/{page}")


def fill(pages, storage=None):
    storage = storage or opened()
    for page in pages:
        headers = {"Content-Type": "text/html", "A": ["1", b"\xff"]}
        response = HtmlResponse(request(page).url, body=f"page {page}".encode(), headers=headers)
        storage.store_response(None, request(page), response)
    storage.close_spider(None)


def our_threads():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return sorted(name for name in names if name.startswith("crawlcache-"))


def test_apifys_client_works_against_the_test_server(platform, records):
    values = {f"key-{number:04}": b"%d" % number for number in range(5)} | {"large": os.urandom(100_000)}
    for key, value in values.items():
        records.set_record(key, value, content_type="application/octet-stream")
    platform.fail_next(429)
    assert {key: records.get_record(key)["value"] for key in values} == values
    page = records.list_keys(limit=2, prefix="key-", exclusive_start_key="key-0001")
    assert ([item.key for item in page.items], page.is_truncated) == (["key-0002", "key-0003"], True)
    assert page.next_exclusive_start_key == "key-0003"
    records.delete_record("large")
    assert (records.record_exists("large"), records.get_record("large")) == (False, None)
    assert [item.key for item in records.iterate_keys()] == sorted(values)[:-1]
    assert (records.get().name, platform.count(302), platform.count(429)) == (STORE, 1, 1)


def test_the_methods_and_store_names_are_apifys():
    for method in ["__init__", "open_spider", "close_spider", "retrieve_response", "store_response"]:
        signatures = [
            inspect.signature(getattr(cls, method)) for cls in (ApifyCacheStorage, theirs.ApifyCacheStorage)
        ]
        ours, apifys = ([name.replace("spider", "_") for name in each.parameters] for each in signatures)
        assert ours == apifys
    for name in ["my_spider.x", "--A  b--", "čaj 1", "x" * 80, "x" * 49 + "_y"]:
        assert get_kvs_name(name) == theirs.get_kvs_name(name).rstrip("-")
    with pytest.raises(ValueError, match="Unsupported spider name"):
        get_kvs_name("-_-")


def test_a_response_comes_back_until_it_expires(anywhere):
    fill([1])
    storage, now = opened(HTTPCACHE_EXPIRATION_SECS=HOUR), int(time.time())
    response = storage.retrieve_response(None, request(1), current_time=now + HOUR - 60)
    assert (type(response), response.text, response.headers.getlist("A")) == (
        HtmlResponse,
        "page 1",
        [b"1", b"\xff"],
    )
    assert storage.retrieve_response(None, request(2)) is None
    assert opened().retrieve_response(None, request(1), now + 10_000 * HOUR) is not None

    late = request(1)
    assert storage.retrieve_response(None, late, now + HOUR + 1) is None
    storage.store_response(None, late, HtmlResponse(late.url, body=b"new"))
    assert storage.retrieve_response(None, request(1)).body == b"new"


def test_each_spider_has_its_own_store_which_other_doors_can_read(platform):
    fill([1])
    assert opened("another").retrieve_response(None, request(1)) is None
    assert crawlcache.Cache(f"apify://{STORE}").get(request(1).url).text == "page 1"


def test_a_damaged_local_record_is_a_miss_and_is_stored_afresh(local):
    fill([1])
    (file,) = local.glob("crawlcache-" + "?" * 32)
    file.write_bytes(file.read_bytes()[:-1])
    assert opened().retrieve_response(None, request(1)) is None
    fill([1])
    assert opened().retrieve_response(None, request(1)).text == "page 1"


def test_apifys_own_records_are_misses_and_are_left_alone(platform, records):
    key = RequestFingerprinter().fingerprint(request(1)).hex()
    legacy = theirs.to_gzip({"status": 200, "url": request(1).url, "headers": {}, "body": b"old"}, mtime=1)
    records.set_record(key, legacy, content_type="application/octet-stream")
    records.set_record("STATE", {"page": 1})
    assert opened().retrieve_response(None, request(1)) is None
    fill([1, 2])
    null = next(name for name in platform.keys(STORE) if len(name) == len("crawlcache-") + 32)
    records.set_record(null, None)
    storage = opened(HTTPCACHE_EXPIRATION_SECS=HOUR)
    assert sum(storage.retrieve_response(None, request(page)) is None for page in [1, 2]) == 1
    storage.close_spider(None, current_time=int(time.time()) + 2 * HOUR)
    assert {name for name in platform.keys(STORE) if "-counts-" not in name} == {"STATE", key}


def test_sweeps_keep_to_their_budget_and_reach_every_key(anywhere):
    def left_after_a_run(at, **settings):
        opened(**settings).close_spider(None, at)
        return crawlcache.Cache(f"apify://{STORE}").stats()["entries"]

    fill(range(250))
    now = int(time.time())
    assert left_after_a_run(now + 2 * HOUR) == 250
    assert left_after_a_run(now, HTTPCACHE_EXPIRATION_SECS=HOUR) == 250
    expiring = {"at": now + 2 * HOUR, "HTTPCACHE_EXPIRATION_SECS": HOUR}
    assert left_after_a_run(**expiring, APIFY_HTTPCACHE_EXPIRATION_MAX_ITEMS=30) == 220
    assert [left_after_a_run(**expiring) for _ in range(3)] == [120, 20, 0]


def test_nothing_runs_on_after_a_failed_opening_or_sweep(platform, monkeypatch, caplog):
    before = our_threads()
    storage = opened(HTTPCACHE_EXPIRATION_SECS=1, APIFY_ASYNC_THREAD_TIMEOUT_SECS=1)
    storage.retrieve_response(None, request(1))
    platform.relay.set_state("hanging")
    storage.close_spider(None)
    assert "cannot remove expired entries" in caplog.text and "no answer within 1s" in caplog.text
    platform.relay.set_state("up")

    monkeypatch.setenv("APIFY_TOKEN", "apify_api_wrong")
    unopened = ApifyCacheStorage(Settings())
    with pytest.raises(ValueError, match="open_spider was not called"):
        unopened.close_spider(None)
    with pytest.raises(crawlcache.OpenError, match=r"401 user-or-token-not-found: check APIFY_TOKEN"):
        unopened.open_spider(spider())
    with pytest.raises(ValueError, match="check APIFY_TOKEN"):
        unopened.retrieve_response(None, request(1))
    time.sleep(0.2)
    assert len(our_threads()) <= len(before)


def test_apifys_sdk_reads_the_local_folder(local):
    async def read():
        configuration = Configuration(storage_dir=str(local.parent.parent))
        store = await FileSystemStorageClient().create_kvs_client(name=STORE, configuration=configuration)
        return {item.key: (await store.get_value(key=item.key)).value async for item in store.iterate_keys()}

    fill([1, 2])
    files = {file.name: file.read_bytes() for file in local.iterdir() if file.suffix != ".json"}
    assert len(files) == 3 and asyncio.run(read()) == files


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        (Settings(), OURS),
        (apply_apify_settings(settings=Settings()), OURS),
        (Settings({"HTTPCACHE_STORAGE": theirs.ApifyCacheStorage}, "spider"), OURS),
        (Settings({"HTTPCACHE_STORAGE": "my.Storage"}), "my.Storage"),
    ],
)
def test_the_addon_replaces_apifys_storage_and_no_other_choice(settings, chosen):
    Addon().update_settings(settings)
    assert (settings["HTTPCACHE_STORAGE"], settings["HTTPCACHE_ENABLED"]) == (chosen, True)


@pytest.mark.parametrize(
    ("settings", "hits"),
    [
        ({"ADDONS": {"crawlcache.apify.Addon": 100}}, "httpcache/hit"),
        (
            {"ADDONS": {"crawlcache.scrapy.Addon": 100}, "CRAWLCACHE_DIR": f"apify://{STORE}"},
            "crawlcache/hit",
        ),
    ],
    ids=["storage", "engine"],
)
def test_the_documented_lines_take_effect_in_a_real_actor(local, origin, tmp_path, settings, hits):
    origin.answer = lambda seen: '<a href="/a">a</a> <a href="/b">b</a>'
    actor = [sys.executable, Path(__file__).with_name("actor.py"), origin(), json.dumps(settings)]
    runs = [
        subprocess.run(actor, cwd=tmp_path, capture_output=True, text=True, timeout=120) for _ in range(2)
    ]
    assert [json.loads(run.stdout or "{}").get(hits) for run in runs] == [None, 3], runs[1].stderr
    assert sorted(origin.take()) == ["GET /", "GET /a", "GET /b"]
    assert len(list(local.glob("crawlcache-" + "?" * 32))) == 3
