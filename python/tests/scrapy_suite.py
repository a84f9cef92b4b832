"""Scrapy's own cache tests on our storage. `test_scrapy.py` runs this beside a copy of them."""

import sqlite3
from contextlib import closing

from scrapy.http import Response

from tests import test_downloadermiddleware_httpcache as theirs

STORAGE = "crawlcache.scrapy.CacheStorage"


class Ours(theirs.StorageTestMixin):
    storage_class = STORAGE

    def _corrupt_cache_entry(self, storage, spider, request):
        storage.cache.flush()
        with closing(sqlite3.connect(f"{storage.cache.location}/crawlcache.db")) as database:
            storage.cache.close()
            database.execute("UPDATE entries SET span = 20")
            database.commit()

    def _downgrade_cache_entry(self, storage, spider, request):
        stored = storage.retrieve_response(spider, request)
        storage.store_response(
            spider, request, Response(stored.url, stored.status, stored.headers, stored.body)
        )


class TestDummy(Ours, theirs.DummyPolicyTestMixin):
    policy_class = "scrapy.extensions.httpcache.DummyPolicy"


class TestRFC2616(Ours, theirs.RFC2616PolicyTestMixin):
    policy_class = "scrapy.extensions.httpcache.RFC2616Policy"


class TestScope(theirs.ScopeTestMixin):
    storage_class = STORAGE


class TestConcurrent(theirs.TestConcurrentDownloads):
    storage_class = STORAGE


class TestInFlight(theirs.TestInFlightTracking):
    storage_class = STORAGE
