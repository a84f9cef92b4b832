"""Silkweb's caches as faces of the engine, and `install`, which makes Silkweb use them."""

from .http import HttpCache
from .install import install
from .manager import CacheManager
from .pages import RenderedPageCache

__all__ = ["CacheManager", "HttpCache", "RenderedPageCache", "install"]
