"""The cache for Scrapy: `Addon` is the whole engine, and `CacheStorage` a drop-in storage."""

from .adapters import cache_info, reject
from .addon import Addon, CacheMiddleware, OfflineMiss
from .storage import CacheStorage

__all__ = ["Addon", "CacheMiddleware", "CacheStorage", "OfflineMiss", "cache_info", "reject"]
