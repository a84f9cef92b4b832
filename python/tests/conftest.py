import os
from unittest.mock import patch
from uuid import uuid4

# Scrapy's cookie middleware would download the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
os.environ.pop("CRAWLCACHE_DIR", None)

import clients
import pytest
from origin import Origin
from other_doors import Proxied, Reqwest

import crawlcache

# These run through the doors that are not Python's too.
SCENARIOS = {"test_bad_replies", "test_faults", "test_identity", "test_keys", "test_replies"}


def pytest_configure(config):
    config.addinivalue_line("markers", "unfit(Kind=why): a door that has nothing to show in this scenario")
    config.addinivalue_line("markers", "doors(kinds): the kinds of client that `door` runs through")


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("doors")
        kinds = marker.args[0] if marker else clients.EVERY
        if (
            kinds in (clients.EVERY, clients.WHOLE_ENGINE, clients.STREAMING)
            and metafunc.module.__name__ in SCENARIOS
        ):
            others = [Proxied] if kinds == clients.STREAMING else [Proxied, Reqwest]
            unfit = metafunc.definition.get_closest_marker("unfit")
            kinds = kinds + [kind for kind in others if not unfit or kind.__name__ not in unfit.kwargs]
        metafunc.parametrize("kind", kinds, ids=[kind.__name__ for kind in kinds])


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory):
    """What an outage leaves unwritten stays out of the home folder, and out of the next test. So does any
    variable that a test has set, such as one that would send Apify's SDK to the real service."""
    with patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path_factory.getbasetemp() / f"state-{uuid4()}")):
        yield


@pytest.fixture
def origin():
    server = Origin()
    yield server
    server.stop()


class Door:
    """Makes clients of one kind on one folder."""

    def __init__(self, kind, folder):
        self.kind, self.folder, self.clients = kind, folder, []

    def __call__(self, cache=None, **options):
        """A new client; without `cache` it opens the folder anew, as a second run would."""
        self.flush()
        return self.track(self.kind(cache or crawlcache.Cache(self.folder, **options)))

    def plain(self):
        return self.track(self.kind(None))

    def track(self, client):
        self.clients.append(client)
        return client

    def flush(self):
        for cache in list(crawlcache.cache._OPEN):
            cache.flush()
        for client in self.clients:
            client.flush()

    def stored(self):
        self.flush()
        return list(crawlcache.Cache(self.folder))

    def disk(self):
        self.flush()
        return b"".join(path.read_bytes() for path in self.folder.iterdir())


@pytest.fixture
def door(kind, tmp_path):
    door = Door(kind, tmp_path / "cache")
    yield door
    for client in door.clients:
        client.close()
