"""What is particular to Scrapy. `scripts/test` provides its oldest release and its own tests."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import clients
import pytest
import scrapy
from origin import Answer
from shop import PASSWORD, Shop

import crawlcache
from bench.sites import PYTHON, serve

HERE = Path(__file__).parent
TOOLS = HERE.parent.parent / "target/tools"
ADDON = {"ADDONS": {"crawlcache.scrapy.Addon": 100}}
STORAGE = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_STORAGE": "crawlcache.scrapy.CacheStorage"}
both = pytest.mark.doors([clients.ScrapyAddon, clients.ScrapyStorage])


@pytest.fixture(params=["2.20", "2.11"])
def crawl(request, tmp_path):
    """Runs a real spider in a process of its own."""
    older = [str(TOOLS / "scrapy-2.11")] if request.param == "2.11" else []
    assert all(map(os.path.isdir, older))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*older, os.environ.get("PYTHONPATH", "")])}

    def run(url, settings):
        command = [
            sys.executable,
            HERE / "spider.py",
            url,
            json.dumps(settings | {"HTTPCACHE_DIR": str(tmp_path / "cache")}),
        ]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr and "crawlcache" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("settings", "hits"), [(ADDON, "crawlcache/hit"), (STORAGE, "httpcache/hit")], ids=["addon", "storage"]
)
def test_a_spider_crawls_the_python_docs_once(crawl, tmp_path, settings, hits):
    log = tmp_path / "access.log"
    with serve(PYTHON.root, log) as base:
        first = crawl(base + "c-api/index.html", settings)
        asked = log.read_text()
        second = crawl(base + "c-api/index.html", settings)
        assert log.read_text() == asked
    assert second["titles"] == first["titles"]
    assert second["stats"][hits] >= len(first["titles"]) > 50


@pytest.mark.parametrize("settings", [ADDON, STORAGE], ids=["addon", "storage"])
def test_retries_and_rejected_pages_reach_the_site(crawl, origin, settings):
    origin.script(Answer("no", 503), "<title>bad</title>", "<title>good</title>")
    for _ in range(2):
        assert crawl(origin(), settings)["titles"] == {origin(): "good"}
    assert len(origin.take()) == 3


def test_scrapys_own_cache_tests(tmp_path):
    source = TOOLS / "scrapy-2.20.0/tests"
    (tmp_path / "tests/utils").mkdir(parents=True)
    for name in ["test_downloadermiddleware_httpcache.py", "utils/decorators.py"]:
        shutil.copy(source / name, tmp_path / "tests" / name)
        (tmp_path / "tests" / name).with_name("__init__.py").touch()
    shutil.copy(HERE / "scrapy_suite.py", tmp_path / "tests/test_ours.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--reactor=asyncio", "tests/test_ours.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "55 passed" in done.stdout and done.returncode == 0, done.stdout + done.stderr


@both
def test_a_retry_never_gets_the_stored_copy(door, origin):
    origin.script("old", "new")
    client = door()
    assert [client.get(origin(), meta=meta).text for meta in [None, {"retry_times": 1}, None]] == [
        "old",
        "new",
        "new",
    ]


@both
def test_a_login_marked_dont_cache_is_seen(door, origin):
    origin.answer = Shop()
    client, meta = door(), {"dont_cache": True}
    assert "for None" in client.get(origin("/me")).text
    token = client.get(origin("/login"), meta=meta).text.split('value="')[1].split('"')[0]
    client.request("POST", origin("/login"), body=f"user=ann&password={PASSWORD}&csrf={token}", meta=meta)
    assert "for ann" in client.get(origin("/me")).text


@both
def test_cookie_jars_are_kept_apart(door, origin):
    origin.answer = Shop()
    client = door()
    for jar in (1, 2):
        client.get(origin(), meta={"cookiejar": jar})
    client.get(origin("/enter?token=secret-of-ann"), meta={"cookiejar": 1})
    assert ["for ann" in client.get(origin("/me"), meta={"cookiejar": jar}).text for jar in (2, 1, 2)] == [
        False,
        True,
        False,
    ]


class ByPath:
    def fingerprint(self, request):
        return request.url.partition("?")[0].encode() + request.meta.get("shelf", b"")


@both
def test_a_custom_fingerprint_is_the_key_but_for_the_identity(door, origin):
    client = door.track(door.kind(crawlcache.Cache(door.folder), REQUEST_FINGERPRINTER_CLASS=ByPath))
    asked = [
        ("/?a", {}),
        ("/?b", {}),
        ("/?a", {"meta": {"shelf": b"2"}}),
        ("/?a", {"headers": {"Authorization": "x"}}),
    ]
    assert [client.get(origin(path), **options).from_cache for path, options in asked] == [
        False,
        True,
        False,
        False,
    ]


@both
@pytest.mark.parametrize("name", ["os.system", "antigravity.Response", "builtins.dict"])
def test_a_record_that_names_another_class_is_a_miss(door, origin, name, monkeypatch):
    client = door()
    with monkeypatch.context() as patch:
        patch.setattr(
            crawlcache.scrapy.responses, "_note_of_address", lambda _: json.dumps({"_class": name}).encode()
        )
        client.get(origin())
    assert [client.get(origin()).from_cache for _ in range(2)] == [False, True]
    assert "antigravity" not in sys.modules


@pytest.mark.parametrize("settings", [ADDON, STORAGE], ids=["addon", "storage"])
def test_a_wrong_setting_stops_the_crawl_and_is_named(settings, tmp_path):
    with pytest.raises(crawlcache.SettingError, match="CRAWLCACHE_MAX_SIZE: "):
        clients.ScrapyAddon(None, **settings, CRAWLCACHE_MAX_SIZE="big", CRAWLCACHE_DIR=tmp_path)


@pytest.mark.doors([clients.ScrapyAddon])
def test_a_hit_has_the_address_protocol_and_class_of_the_miss(door, origin):
    client = door()
    miss, hit = (client.get(origin()).response.scrapy for _ in range(2))
    assert (type(hit), hit.ip_address, hit.protocol) == (
        scrapy.http.HtmlResponse,
        miss.ip_address,
        miss.protocol,
    )


@pytest.mark.parametrize("setting", [{"CRAWLCACHE_MODE": "offline"}, {"CRAWLCACHE_TTL": 60}])
def test_a_storage_refuses_what_only_the_addon_obeys(setting, tmp_path):
    with pytest.raises(crawlcache.SettingError, match=f"{next(iter(setting))}: .*HTTPCACHE_"):
        clients.ScrapyAddon(None, **STORAGE, **setting, CRAWLCACHE_DIR=tmp_path)


@pytest.mark.doors([clients.ScrapyAddon])
def test_the_addon_keeps_a_projects_expiry_and_its_ban_on_downloads(door, origin):
    def spider(**settings):
        return door.track(door.kind(None, **ADDON, **settings, CRAWLCACHE_DIR=door.folder))

    origin.script("old", "new")
    door().get(origin())
    door.flush()
    with pytest.raises(crawlcache.OfflineMiss):
        spider(HTTPCACHE_IGNORE_MISSING=True).get(origin("/unknown"))
    time.sleep(1.01)
    assert spider(HTTPCACHE_EXPIRATION_SECS=1, CRAWLCACHE_TTL="1h").get(origin()).text == "old"
    assert spider(HTTPCACHE_EXPIRATION_SECS=1).get(origin()).text == "new"


@pytest.mark.doors([clients.ScrapyAddon])
def test_local_urls_work_offline(door, origin, tmp_path):
    door().get(origin())
    (seeds := tmp_path / "seeds.txt").write_text("seeds")
    client = door(mode="offline")
    assert [client.get(url).text for url in (seeds.as_uri(), "data:,seeds")] == ["seeds"] * 2


@pytest.mark.parametrize("setting", [{}, {"CRAWLCACHE_DIR": "pages"}])
def test_any_folder_of_a_project_finds_its_cache(origin, tmp_path, setting):
    (tmp_path / "scrapy.cfg").touch()
    (tmp_path / "shop/spiders").mkdir(parents=True)
    settings = json.dumps({"ADDONS": {"crawlcache.scrapy.Addon": 100}, **setting})
    command = [sys.executable, Path(__file__).with_name("errand_spider.py"), json.dumps([origin()]), settings]
    for folder in (tmp_path, tmp_path / "shop/spiders"):
        assert json.loads(subprocess.check_output(command, cwd=folder)) == ["GET /"]
    assert (origin.take(), list((tmp_path / "shop/spiders").iterdir())) == (["GET /"], [])
