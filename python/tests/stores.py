"""Remote stores for the tests, each behind a relay."""

import os
import secrets
from contextlib import contextmanager

import pytest

import crawlcache
from testbed.relay import Relay


@contextmanager
def cache_on(service):
    """Yields a relay, whose `location` is a new cache. The environment leads to it and nowhere else."""
    with Relay(service.port) as relay, pytest.MonkeyPatch.context() as patch:
        relay.location, variables = service.access(f"test-{secrets.token_hex(4)}", relay.port)
        for name in [name for name in os.environ if name.startswith(("AWS_", "APIFY_", "CRAWLEE_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield relay
        for cache in list(crawlcache.cache._OPEN):
            cache.close()


def with_timeout(location, seconds):
    return f"{location}{'&' if '?' in location else '?'}timeout={seconds}"
