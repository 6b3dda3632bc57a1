"""The reply cache: JSON text under hash keys, on disk, never evicted."""

from tot.models.cache.cache import Cache
from tot.models.cache.entries import FORMAT_VERSION, cache_key
from tot.models.cache.folder import CacheInfo, cache_folder, clear_cache, describe_cache

__all__ = [
    "FORMAT_VERSION",
    "Cache",
    "CacheInfo",
    "cache_folder",
    "cache_key",
    "clear_cache",
    "describe_cache",
]
