"""A cache for crawlers and scrapers.

Each adapter (`crawlcache.requests`, `.httpx`, `.httpx2`, `.aiohttp`, `.curl_cffi`, `.scrapy`, `.apify`)
imports its client library only when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._native import Entry, Reply, __version__, dom_skeleton_hash
from .adapter import CacheInfo, control
from .cache import Cache, CacheLike, Explanation, Stats
from .context_proxies import follow_contexts
from .errors import (
    Error,
    InputError,
    LlmError,
    NoSelectors,
    OfflineMiss,
    OpenError,
    SettingError,
    UnclearValue,
)

if TYPE_CHECKING:
    from .changes import Changes, Diff, RecordChanges
    from .extractor import Extractor, Llm, Question, Records, SelectorSets
    from .selector_cache import SelectorCache, apply_selectors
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
    "RecordChanges",
    "Records",
    "RenderedPageCache",
    "Reply",
    "SelectorCache",
    "SelectorSets",
    "SettingError",
    "Stats",
    "UnclearValue",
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

# Together these modules take longer to import than all the rest.
_LOADED_ON_USE = {
    "changes": ("Changes", "Diff", "RecordChanges"),
    "extractor": ("Extractor", "Llm", "Question", "Records", "SelectorSets"),
    "selector_cache": ("SelectorCache", "apply_selectors"),
    "silkweb": ("CacheManager", "HttpCache", "RenderedPageCache"),
}


follow_contexts()


def __getattr__(name: str) -> Any:
    for module, names in _LOADED_ON_USE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    if name not in _ADAPTERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
