"""What a context has been given that says whose it is. Playwright has no public getters for it."""

from __future__ import annotations

import json
from base64 import b64encode
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from .calls import done

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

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


def proxy_of(own: Mapping[str, Any] | None, browser: Any) -> dict[str, str]:
    """The proxy of a context: its own, or else the one its browser was launched with."""
    launched = options_of(browser) if hasattr(browser, "_impl_obj") else {}
    proxy = own or launched.get("proxy") or {}
    return {name: value for name, value in proxy.items() if value}


def proxy_control(proxy: Mapping[str, str]) -> dict[str, Any]:
    """A proxy of Playwright's as an option of a request."""
    if not proxy:
        return {}
    credentials = b64encode(f"{proxy.get('username', '')}:{proxy.get('password', '')}".encode()).decode()
    lines = {"Proxy-Authorization": f"Basic {credentials}", "bypass": proxy.get("bypass")}
    return {"proxy": (proxy["server"], lines)}


def without_passwords(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in (*_CREDENTIALS, "proxy")}


def has_own_scripts(context: Any) -> bool:
    """Whether it has init scripts or exposed functions, each of which leaves a handle to dispose of it."""
    return any(each._type == "Disposable" for each in context._impl_obj._objects.values())


def settings_of(context: Any, is_new: bool = False) -> Settings:
    """A context's settings. Its browser's later contexts are followed from their start."""
    if (settings := getattr(context, _ATTRIBUTE, None)) is None:
        settings = Settings(context, is_new)
        setattr(context, _ATTRIBUTE, settings)
        if (browser := context.browser) and not hasattr(browser, _ATTRIBUTE):
            setattr(browser, _ATTRIBUTE, None)
            browser.on("context", lambda later: settings_of(later, is_new=True))
    return settings


class Settings:
    """A context's options, kept up to date as its setters are called."""

    def __init__(self, context: Any, is_new: bool) -> None:
        self._context, self.options = context, dict(options_of(context))
        self._first_headers = {
            line["name"].lower(): line["value"] for line in self.options.get("extraHTTPHeaders") or ()
        }
        # `None` until they are known.
        self._headers = self._first_headers if is_new else None
        self._follow("set_extra_http_headers", self._set_headers)
        self._follow("set_http_credentials", partial(self.options.__setitem__, "httpCredentials"))
        self._follow("set_geolocation", partial(self.options.__setitem__, "geolocation"))

    def _set_headers(self, headers: Mapping[str, str]) -> None:
        self._headers = {name.lower(): value for name, value in headers.items()}

    def _follow(self, setter: str, note: Callable[[Any], None]) -> None:
        if (own := getattr(self._context, setter, None)) is None:
            return

        @wraps(own)
        def set_option(*arguments: Any, **named: Any) -> Any:
            result = own(*arguments, **named)
            note(next(iter([*arguments, *named.values()]), None))
            return result

        setattr(self._context, setter, set_option)

    async def headers(self) -> dict[str, str]:
        """The extra headers. Those set before we met the context show only in a request of its own."""
        if self._headers is None:
            found = await self._sent_headers()
            # A setter may have been called meanwhile.
            self._headers = found if self._headers is None else self._headers
        return self._headers

    async def _sent_headers(self) -> dict[str, str]:
        sent: dict[str, str] = {}

        def note(route: Any) -> Any:
            sent.update(route.request.headers)
            return route.fulfill(body="")

        page = await done(type(self._context).new_page(self._context))
        try:
            await done(page.route(_NOWHERE, note))
            # After a navigation, Playwright would open a page whenever it reads the context's storage.
            agent = await done(page.evaluate(_FETCH, _NOWHERE))
        finally:
            await done(page.close())
        usual = {"user-agent": agent, "accept": "*/*", "accept-language": self.options.get("locale")}
        return {
            name: value
            for name, value in sent.items()
            if self._first_headers.get(name) == value
            or (usual.get(name) != value and not name.startswith(_BROWSERS_OWN))
        }


_ATTRIBUTE = "_crawlcache_settings"
_NOWHERE = "http://crawlcache.invalid/"
_FETCH = "url => fetch(url, {mode: 'no-cors'}).catch(() => {}).then(() => navigator.userAgent)"
_BROWSERS_OWN = ("upgrade-insecure-requests", "sec-", "host", "connection", "referer")
