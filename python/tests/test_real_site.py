"""The Python documentation, served by nginx, through every door."""

import subprocess
import sys

import clients
import pytest

from bench.sites import PYTHON, serve


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    log = tmp_path_factory.mktemp("nginx") / "access.log"
    with serve(PYTHON.root, log) as base:
        yield base, log


@pytest.mark.doors([clients.Requests, clients.Httpx, clients.AsyncHttpx2, clients.Aiohttp, clients.Curl])
def test_a_second_crawl_asks_for_nothing(door, site):
    base, log = site
    pages = PYTHON.pages()
    assert len(pages) > 500
    for is_second in (False, True):
        before = log.read_text()
        got = door().get_all([base + page for page in pages], 4)
        assert [each.body for each in got] == [(PYTHON.root / page).read_bytes() for page in pages]
        assert {each.from_cache for each in got} == {is_second}
    assert log.read_text() == before


@pytest.mark.doors(clients.WHOLE_ENGINE)
def test_a_page_fetched_by_the_command_is_a_hit(door, site):
    url = site[0] + "library/os.html"
    command = [sys.executable, "-m", "crawlcache", "get", url, "--cache", door.folder]
    fetched = subprocess.run(command, check=True, capture_output=True).stdout
    hit = door().get(url)
    assert (hit.from_cache, hit.body) == (True, fetched)
