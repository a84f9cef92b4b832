"""Opens the cache that Scrapy's settings describe."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.utils.conf import closest_scrapy_cfg
from scrapy.utils.misc import load_object
from scrapy.utils.project import data_path

from ..cache import Cache
from ..errors import SettingError

if TYPE_CHECKING:
    from scrapy.settings import BaseSettings

_PREFIX = "CRAWLCACHE_"
_LISTS = {"methods", "ignore_params", "ignore_headers", "ignore_cookies", "secret_params"}


def location(settings: BaseSettings, default: str | None) -> str | None:
    if settings.get("CRAWLCACHE_DIR") is not None:
        named = str(settings["CRAWLCACHE_DIR"])
        is_typed = (settings.getpriority("CRAWLCACHE_DIR") or 0) >= SETTINGS_PRIORITIES["cmdline"]
        return named if is_typed or ":" in named or named.lower() in ("", "off") else _in_project(named)
    if settings.getpriority("HTTPCACHE_DIR"):
        default = str(settings["HTTPCACHE_DIR"])
    elif os.environ.get("CRAWLCACHE_DIR"):
        return None
    if default is None:
        return _in_project("tmp/http-client-cache")
    return default if "://" in default or default == "memory:" else data_path(default)


def _in_project(folder: str) -> str:
    """Scrapy runs from any folder of a project, and each run must find the same cache."""
    return os.path.join(os.path.dirname(closest_scrapy_cfg()), os.path.expanduser(folder))


def options(settings: BaseSettings) -> dict[str, Any]:
    """Each `CRAWLCACHE_NAME` as the option `name`. On the command line they are all text."""
    found = {}
    readers = {
        "compression": settings.getbool,
        "detect_errors": settings.getbool,
        "history": settings.getint,
        "store_if": lambda setting: settings[setting] and load_object(settings[setting]),
    }
    for setting in settings:
        if isinstance(setting, str) and setting.startswith(_PREFIX) and setting != "CRAWLCACHE_DIR":
            name = setting.removeprefix(_PREFIX).lower()
            read: Any = readers.get(name, settings.get)
            try:
                found[name] = (settings.getlist if name in _LISTS else read)(setting)
            except (ImportError, NameError, TypeError, ValueError) as error:
                raise SettingError(f"{setting}: {error}") from None
    return found


def scrapys_options(settings: BaseSettings) -> dict[str, Any]:
    """What a project has asked of Scrapy's own cache, as options."""
    found: dict[str, Any] = {}
    if settings.getpriority("HTTPCACHE_EXPIRATION_SECS"):
        found["ttl"] = max(settings.getint("HTTPCACHE_EXPIRATION_SECS"), 0)
    if settings.getbool("HTTPCACHE_IGNORE_MISSING"):
        found["mode"] = "offline"
    return found


def open_cache(settings: BaseSettings, default_location: str | None, chosen: dict[str, Any]) -> Cache:
    try:
        return Cache(location(settings, default_location), **chosen)
    except SettingError as error:
        name, _, why = str(error).partition(": ")
        raise SettingError(f"{_PREFIX}{'DIR' if name == 'location' else name.upper()}: {why}") from None
