"""An asynchronous Tree-of-Thoughts search engine."""

import lazy_loader as _lazy

# Each name in `__init__.pyi` is imported on first use, so a command loads only what it needs.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
