"""Notes the proxy that each Playwright context is made with, which Playwright never tells afterwards.

A context is often made before `crawlcache.playwright` is first used, so this starts with the package itself.
It imports nothing of Playwright, and changes no arguments or results.
"""

from __future__ import annotations

import sys
from functools import wraps
from importlib.machinery import PathFinder
from typing import Any
from weakref import WeakKeyDictionary

PROXIES: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_APIS = ("playwright.sync_api", "playwright.async_api")
_MAKERS = (("Browser", "new_context"), ("Browser", "new_page"), ("BrowserType", "launch_persistent_context"))


def follow_contexts() -> None:
    """Follows each of Playwright's APIs: now if it is imported, and otherwise once it is."""
    for name in _APIS:
        if name in sys.modules:
            _follow(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _APIS else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_follow(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    _follow(module)

            spec.loader.exec_module = load_and_follow
        return spec


def _follow(api: Any) -> None:
    for owner, method in _MAKERS:
        if make := getattr(getattr(api, owner, None), method, None):
            setattr(getattr(api, owner), method, _noting(make, api.__name__.endswith("async_api")))


def _noting(make: Any, is_async: bool) -> Any:
    def note(made: Any, options: dict[str, Any]) -> Any:
        if options.get("proxy"):
            PROXIES[getattr(made, "context", made)] = dict(options["proxy"])
        return made

    def make_now(*arguments: Any, **options: Any) -> Any:
        return note(make(*arguments, **options), options)

    async def make_later(*arguments: Any, **options: Any) -> Any:
        return note(await make(*arguments, **options), options)

    return wraps(make)(make_later if is_async else make_now)
