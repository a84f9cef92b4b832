"""What a context has been given that says whose it is. Playwright has no public getters for it."""

from __future__ import annotations

import json
from functools import wraps
from typing import TYPE_CHECKING, Any

from .calls import done

if TYPE_CHECKING:
    from collections.abc import Mapping

# Stands in the key for credentials that Playwright adds later. Its name gets it the slow hash.
CREDENTIALS_HEADER = "context-password"
_CREDENTIALS = ("httpCredentials", "clientCertificates", "http_credentials", "client_certificates")


def options_of(made: Any) -> Mapping[str, Any]:
    """What a context was made with, or a browser launched with."""
    options: Mapping[str, Any] = made._impl_obj._options
    return options


def credentials_in(options: Mapping[str, Any]) -> dict[str, str]:
    found = [options[name] for name in _CREDENTIALS if options.get(name)]
    return {CREDENTIALS_HEADER: json.dumps(found, sort_keys=True, default=str)} if found else {}


def without_passwords(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in (*_CREDENTIALS, "proxy")}


def has_own_scripts(context: Any) -> bool:
    """Whether it has init scripts or exposed functions, each of which leaves a handle to dispose of it."""
    return any(each._type == "Disposable" for each in context._impl_obj._objects.values())


class Settings:
    """A context's options, kept up to date as its setters are called."""

    def __init__(self, context: Any) -> None:
        self._context, self.options = context, dict(options_of(context))
        # Those that it had when we met it; `None` until they are known.
        self.first_headers: dict[str, str] | None = None
        for setter, option in _SETTERS.items():
            if hasattr(context, setter):
                self._follow(setter, option)

    def _follow(self, setter: str, option: str) -> None:
        own = getattr(self._context, setter)

        @wraps(own)
        def set_option(*arguments: Any, **named: Any) -> Any:
            self.options[option] = next(iter([*arguments, *named.values()]), None)
            return own(*arguments, **named)

        setattr(self._context, setter, set_option)

    async def headers(self) -> dict[str, str]:
        """The extra headers. Those set before we met the context show only in a request of its own."""
        if (given := self.options.get("extra_http_headers")) is not None:
            return {name.lower(): value for name, value in given.items()}
        if self.first_headers is None:
            self.first_headers = await self._added_headers()
        made_with = {it["name"].lower(): it["value"] for it in self.options.get("extraHTTPHeaders") or ()}
        return made_with | self.first_headers

    async def _added_headers(self) -> dict[str, str]:
        sent: dict[str, str] = {}

        def note(route: Any) -> Any:
            sent.update(route.request.headers)
            return route.fulfill(body="")

        page = await done(type(self._context).new_page(self._context))
        try:
            await done(page.route(_NOWHERE, note))
            # After a navigation, Playwright would open a page whenever it reads the context's storage.
            await done(
                page.evaluate("url => fetch(url, {mode: 'no-cors'}).then(() => {}, () => {})", _NOWHERE)
            )
        finally:
            await done(page.close())
        own = (*_BROWSERS_OWN, "accept-language") if self.options.get("locale") else _BROWSERS_OWN
        return {name: value for name, value in sent.items() if not name.startswith(own) and name != "accept"}


_SETTERS = {
    "set_extra_http_headers": "extra_http_headers",
    "set_http_credentials": "httpCredentials",
    "set_geolocation": "geolocation",
}
_NOWHERE = "http://crawlcache.invalid/"
_BROWSERS_OWN = ("user-agent", "upgrade-insecure-requests", "sec-", "host", "connection", "referer")
