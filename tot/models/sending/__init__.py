"""The one path of every call to a provider: refused settings, retries, and failures in words."""
