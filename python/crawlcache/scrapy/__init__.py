"""The cache for Scrapy: `Addon` is the whole engine, and `CacheStorage` a drop-in storage."""

from .addon import Addon, CacheMiddleware, OfflineMiss
from .doors import cache_info, reject
from .storage import CacheStorage

__all__ = ["Addon", "CacheMiddleware", "CacheStorage", "OfflineMiss", "cache_info", "reject"]
