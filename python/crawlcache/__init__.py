"""A cache for crawlers and scrapers.

Each adapter (`crawlcache.requests`, `.httpx`, `.httpx2`, `.aiohttp`, `.curl_cffi`, `.scrapy`, `.apify`)
imports its client library only when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._native import Entry, __version__, dom_skeleton_hash
from .cache import Cache, CacheLike, Explanation, Stats
from .changes import Changes, Diff
from .door import CacheInfo, control
from .errors import Error, InputError, LlmError, NoSelectors, OfflineMiss, OpenError, SettingError
from .extractor import Extractor, Llm, Question, SelectorSets
from .selector_cache import SelectorCache, apply_selectors

if TYPE_CHECKING:
    from .silkweb import CacheManager, HttpCache, RenderedPageCache

__all__ = [
    "Cache",
    "CacheInfo",
    "CacheLike",
    "CacheManager",
    "Changes",
    "Diff",
    "Entry",
    "Error",
    "Explanation",
    "Extractor",
    "HttpCache",
    "InputError",
    "Llm",
    "LlmError",
    "NoSelectors",
    "OfflineMiss",
    "OpenError",
    "Question",
    "RenderedPageCache",
    "SelectorCache",
    "SelectorSets",
    "SettingError",
    "Stats",
    "__version__",
    "apply_selectors",
    "control",
    "dom_skeleton_hash",
]

_ADAPTERS = {
    "aiohttp",
    "apify",
    "curl_cffi",
    "httpx",
    "httpx2",
    "playwright",
    "requests",
    "scrapy",
    "silkweb",
}


def __getattr__(name: str) -> Any:
    if name in ("CacheManager", "HttpCache", "RenderedPageCache"):
        return getattr(import_module(f"{__name__}.silkweb"), name)
    if name not in _ADAPTERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
