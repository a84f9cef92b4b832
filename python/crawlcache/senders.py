"""Code of the caller's that runs after the cache, and may add credentials that the key has not seen."""

from __future__ import annotations


def sender(*layers: object) -> dict[str, str]:
    """The control that names such code. The engine serves it only once it has sent a request unchanged."""
    return {"_sender": " ".join(map(_describe, layers))}


def _describe(layer: object) -> str:
    """Its class, and which of its settings are filled in: one with a token is not one without."""
    named = layer if hasattr(layer, "__qualname__") else type(layer)
    settings = getattr(layer, "__dict__", {}).items()
    filled = [name for name, value in settings if not isinstance(value, _COUNTS) and _is_filled(value)]
    return f"{named.__module__}.{getattr(named, '__qualname__', '')}({','.join(filled)})"


# These change as requests are made.
_COUNTS = (int, float, list, set)


def _is_filled(value: object) -> bool:
    return bool(value) if isinstance(value, str | bytes | tuple | dict) else value is not None


# Stands among the headers that were sent for a URL that is not the one that was looked up.
OTHER_URL = "Sent-To", "another URL"
