"""Models, and the cache and limits that every model gets."""
