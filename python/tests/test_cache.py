"""`Cache` itself: options, reading without a crawler, processes."""

import pickle
import sys
from datetime import timedelta

import program
import pytest
from origin import Answer, redirect

import crawlcache


@pytest.fixture
def filled(tmp_path, origin):
    pages = {
        "/docs/a": Answer(
            "<meta charset=iso-8859-2>\xb3".encode("latin-1"),
            type="text/html",
            headers=[("Set-Cookie", "_ga=1")],
        ),
        "/docs/b": Answer("{}", type="application/json"),
        "/gone": Answer("gone", 404),
        "/old": redirect("/docs/b"),
    }
    origin.answer = lambda seen: pages[seen.path]
    with crawlcache.Cache(tmp_path) as cache:
        session = crawlcache.requests.CachedSession(cache)
        [session.get(origin(path)) for path in pages]
        yield cache


def test_reading_without_a_crawler(filled, origin):
    assert [entry.url for entry in filled.entries(origin("/docs/*"))] == [
        origin("/docs/a"),
        origin("/docs/b"),
    ]
    assert [entry.status for entry in filled.entries(status=[302, 404])] == [404, 302]
    assert [entry.body for entry in filled.entries(content_type="json", newer_than=60)] == [b"{}"]
    entry = filled.get(origin("/docs/a"))
    assert (entry.text[-1], entry.content_type, entry.private) == ("ł", "text/html", False)
    assert "Set-Cookie" not in dict(entry.headers)
    assert filled.get(origin("/docs/a"), headers={"Authorization": "x"}) is None


def test_explain_names_the_part_that_differs(filled, origin):
    explanation = filled.explain(origin("/docs/a?utm=1"))
    assert explanation[:3] == ("miss", "absent", {"parameter utm": ["1", None]})
    assert filled.explain(origin("/docs/a")).verdict == "hit"


def test_reject_remove_clear_and_stats(filled, origin):
    assert [filled.stats()[name] for name in ("entries", "misses", "hits")] == [4, 4, 1]
    assert filled.reject(crawlcache.requests.CachedSession(filled).get(origin("/old")))
    assert [entry.url for entry in filled] == [origin("/docs/a"), origin("/gone")]
    assert (filled.reject(origin("/never")), filled.remove(status=404), filled.clear()) == (False, 1, 1)
    with pytest.raises(crawlcache.SettingError, match="clear"):
        filled.remove()


def test_rules_and_history(tmp_path, origin):
    origin.script("1", "2", "3", "4")
    cache = crawlcache.Cache(
        tmp_path, ttl=None, rules={"/live": timedelta(microseconds=1), "/cart": "no-store"}
    )
    session = crawlcache.requests.CachedSession(cache)
    assert [session.get(origin(path)).text for path in ["/live", "/live", "/cart", "/", "/"]] == list("12344")
    assert [earlier.body for earlier in cache.get(origin("/live")).history()] == [b"1"]
    assert cache.get(origin("/cart")) is None


WRONG = {
    "mode": ["fast", 1],
    "ttl": [-1, "soon", True, float("nan"), [1]],
    "rules": [["nothing"], {"/a": "never"}, 5],
    "methods": [["G ET"], [1]],
    "max_size": [-5, 10, "big"],
    "max_body_size": ["x"],
    "history": [-1, "2"],
    "compression": ["yes"],
    "ignore_params": [[1]],
    "identity": [5],
    "expire_after": [60],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in WRONG.items() for value in values]
)
def test_a_wrong_option_is_named(tmp_path, name, value):
    with pytest.raises(crawlcache.SettingError, match=f"^{name}: "):
        crawlcache.Cache(tmp_path / "cache", **{name: value})
    assert not (tmp_path / "cache").exists()


def test_a_wrong_location_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(crawlcache.OpenError, match="file"):
        crawlcache.Cache(tmp_path / "file")
    for location in ["ftp://host/", 5]:
        with pytest.raises(crawlcache.SettingError, match=r"^location: "):
            crawlcache.Cache(location)


def test_a_cache_can_be_pickled(filled, origin):
    assert pickle.loads(pickle.dumps(filled)).get(origin("/gone")).status == 404


def test_a_pickled_cache_is_the_same_folder_from_anywhere(tmp_path, origin, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = crawlcache.requests.CachedSession("folder")
    session.get(origin())
    monkeypatch.chdir(tmp_path / "folder")
    assert pickle.loads(pickle.dumps(session)).get(origin()).from_cache


def python(tmp_path, origin, source):
    assert program.finish(program.start(tmp_path / "cache", origin, source))[1] == ""
    return sorted(entry.url.removeprefix(origin()) for entry in crawlcache.Cache(tmp_path / "cache"))


def test_importing_loads_no_client_library(tmp_path, origin):
    python(
        tmp_path,
        origin,
        "import sys; assert not {'requests', 'httpx', 'aiohttp', 'scrapy', 'asyncio', 'dataclasses', 'json'} & set(sys.modules)\n"
        "from crawlcache import *",
    )


def test_two_event_loops_and_no_close(tmp_path, origin):
    source = """
        import asyncio
        cache = crawlcache.Cache(FOLDER)
        async def get(path):
            return (await crawlcache.httpx.AsyncCachedClient(cache).get(BASE + path)).from_cache
        assert [asyncio.run(get(path)) for path in "aab"] == [False, True, False]
    """
    assert python(tmp_path, origin, source) == ["a", "b"]


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_fork_with_two_handles_and_a_busy_thread(tmp_path, origin):
    source = """
        import os, threading, warnings
        warnings.simplefilter("ignore")
        one, two = crawlcache.Cache(FOLDER), crawlcache.Cache(FOLDER)
        get = lambda cache, path: crawlcache.requests.CachedSession(cache).get(BASE + path).from_cache
        get(one, "before")
        threading.Thread(target=lambda: [two.get(BASE + "before") for _ in iter(int, 1)], daemon=True).start()
        for number in range(5):
            if (child := os.fork()) == 0:
                os._exit(0 if get(two, "before") and not get(one, f"child{number}") else 1)
            get(two, f"parent{number}")
            assert os.waitpid(child, 0)[1] == 0 and get(one, f"child{number}")
    """
    assert len(python(tmp_path, origin, source)) == 11


@pytest.mark.parametrize("method", ["spawn", *(["fork"] if sys.platform == "linux" else [])])
def test_the_entries_of_a_terminated_pool_are_kept(tmp_path, origin, method):
    source = f"""
        import multiprocessing
        def get(cache, number):
            crawlcache.requests.CachedSession(cache).get(BASE + str(number))
        if __name__ == "__main__":
            cache = crawlcache.Cache(FOLDER)
            with multiprocessing.get_context({method!r}).Pool(3) as pool:
                pool.starmap(get, [(cache, number) for number in range(30)])
    """
    assert len(python(tmp_path, origin, source)) == 30
