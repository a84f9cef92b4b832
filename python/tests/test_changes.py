import pytest
from origin import Answer

import crawlcache


@pytest.fixture
def pages(origin):
    pages = {"/": "<a href=/a></a><a href=/b></a>", "/a": "<b>5 euros</b> at <time>noon</time>", "/b": "b"}
    origin.answer = lambda seen: pages.get(seen.path, Answer("no", 404))
    return pages


def test_changes_and_diff(origin, pages, tmp_path):
    cache = crawlcache.Cache(tmp_path)
    first = cache.changes(origin(), max_reqs_per_sec=1000)
    assert (bool(first), first.is_first, first.unchanged) == (False, True, 3)
    assert cache.diff(origin("/a")).is_first

    pages |= {"/": "<a href=/a></a><a href=/c></a>", "/a": "<b>6 euros</b> at <time>one</time>", "/c": "c"}
    found = cache.changes(origin(), max_reqs_per_sec=1000)
    assert (found.new, found.changed, found.gone) == (
        [origin("/c")],
        [origin("/"), origin("/a")],
        [origin("/b")],
    )
    assert cache.changes() == found
    assert cache.changes(exclude=["a", "b", "time"]).changed == []

    diff = cache.diff(origin("/a"), exclude="time")
    assert (diff.removed, diff.added, str(diff)) == (["5"], ["6"], "[-5-]{+6+} euros at\n")
    assert "<b>[-5-]{+6+}" in str(cache.diff(origin("/a"), source=True))
    assert cache.diff(origin()).added == ["/c"]
    assert not cache.diff(origin(), exclude="a")


def test_a_failure_is_not_hidden_by_the_stored_copy(origin, pages):
    cache = crawlcache.Cache("memory:")
    cache.changes(origin(), max_reqs_per_sec=1000, headers={"X-Team": "a"})
    assert origin.seen[-1].headers["X-Team"] == "a"
    pages["/a"] = Answer("oops", 500)
    found = cache.changes(origin(), max_reqs_per_sec=1000, headers={"X-Team": "a"})
    assert (bool(found), found.failed, found.details) == (False, [origin("/a")], {origin("/a"): "status 500"})


@pytest.mark.parametrize("option", [{"selector": "p["}, {"workers": 0}, {"ignore_regex": "("}, {"colour": 1}])
def test_a_wrong_option_is_named_before_anything_is_fetched(origin, tmp_path, option):
    with pytest.raises(crawlcache.SettingError, match=f"^{next(iter(option))}: "):
        crawlcache.Cache(tmp_path).changes(origin(), **option)
    assert origin.take() == []
