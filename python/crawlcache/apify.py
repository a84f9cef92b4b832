"""Scrapy's cache in Apify's key-value store, in place of `apify.scrapy.extensions.ApifyCacheStorage`."""

from __future__ import annotations

import logging
import re
from time import time
from typing import TYPE_CHECKING

from scrapy.settings import BaseSettings

from .errors import Error
from .scrapy.storage import CacheStorage

if TYPE_CHECKING:
    from scrapy import Request, Spider
    from scrapy.http import Response

__all__ = ["Addon", "ApifyCacheStorage", "get_kvs_name"]

_LOGGER = logging.getLogger("crawlcache")
_TIMEOUT = "APIFY_ASYNC_THREAD_TIMEOUT_SECS"


class Addon:
    """`ADDONS = {"crawlcache.apify.Addon": 100}` outlasts `apply_apify_settings()`, which overwrites a
    project's `HTTPCACHE_STORAGE`."""

    def update_settings(self, settings: BaseSettings) -> None:
        settings.set("HTTPCACHE_ENABLED", True, "addon")
        storage, priority = settings["HTTPCACHE_STORAGE"], settings.getpriority("HTTPCACHE_STORAGE")
        if not priority or getattr(storage, "__module__", str(storage)).startswith("apify."):
            settings.set("HTTPCACHE_STORAGE", f"{__name__}.ApifyCacheStorage", priority or "addon")


class ApifyCacheStorage(CacheStorage):
    """`current_time` is in seconds since the epoch, and replaces the clock in judging what has expired."""

    def __init__(self, settings: BaseSettings) -> None:
        # The store is named after the spider, so until there is one the settings are only checked.
        own = BaseSettings(settings)
        own.set("CRAWLCACHE_DIR", "off", "cmdline")
        own.set("HTTPCACHE_SCOPE", "none", "cmdline")
        super().__init__(own)
        self._sweep_budget = max(settings.getint("APIFY_HTTPCACHE_EXPIRATION_MAX_ITEMS", 100), 0)
        self._query = f"?timeout={settings.getint(_TIMEOUT)}" if _TIMEOUT in settings else ""
        self._why_not_open: str | None = "open_spider was not called"

    def open_spider(self, spider: Spider) -> None:
        try:
            location = f"apify://{get_kvs_name(spider.name)}{self._query}"
            self._settings.set("CRAWLCACHE_DIR", location, "cmdline")
            self.cache = self._open_cache()
            super().open_spider(spider)
        except Exception as error:
            # Scrapy only logs this, and goes on to make requests.
            self._why_not_open = str(error)
            self.cache.close()
            raise
        self._why_not_open = None

    def close_spider(self, spider: Spider, current_time: int | None = None) -> None:
        self._check_open()
        try:
            if self.expiration_secs > 0:
                now = time() if current_time is None else current_time
                self.cache._native.sweep(now - self.expiration_secs, self._sweep_budget)
        except Error as error:
            _LOGGER.warning("cannot remove expired entries from %s: %s", self.cache.location, error)
        finally:
            super().close_spider(spider)

    def retrieve_response(
        self, spider: Spider, request: Request, current_time: int | None = None
    ) -> Response | None:
        self._check_open()
        try:
            return self._retrieve(request, time() if current_time is None else current_time)
        except Error as error:
            # A damaged entry, which the engine has counted and warned of.
            if type(error) is not Error:
                raise
            return None
        finally:
            if current_time is not None:
                # What is stored next is dated by the real clock.
                self._fetches.pop(request, None)

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        self._check_open()
        super().store_response(spider, request, response)

    def _check_open(self) -> None:
        if self._why_not_open is not None:
            raise ValueError(f"Key value store not initialized: {self._why_not_open}")


def get_kvs_name(spider_name: str, max_length: int = 60) -> str:
    """Apify's name for a spider's store, but for a hyphen that the cut leaves at its end."""
    if not (slug := "-".join(re.findall("[A-Za-z0-9]+", spider_name))):
        raise ValueError(f"Unsupported spider name: {spider_name!r} has no ASCII letter or digit")
    return f"httpcache-{slug}"[:max_length].rstrip("-")
