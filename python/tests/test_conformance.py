"""The strict modes against the public cache-tests suite, which is kept outside the project."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from conformance.run import run_suite
from proxies import Proxy

SHARED = Path(__file__).parents[3] / "shared"
SUITE = Path(os.environ.get("CACHE_TESTS", SHARED / "data/cache-tests/tests.json"))


# Where the suite is expected, as it is in CI, a missing file fails the test.
@pytest.mark.skipif(
    "CACHE_TESTS" not in os.environ and not SHARED.exists(),
    reason="the cache-tests conformance suite is left out: set CACHE_TESTS to its tests.json",
)
@pytest.mark.parametrize(("mode", "required", "optimal"), [("rfc9111-shared", 150, 92), ("rfc9111", 137, 71)])
def test_cache_tests(tmp_path, mode, required, optimal):
    with Proxy(tmp_path / "cache", tmp_path / "ca", f"--mode={mode}") as proxy:
        results = asyncio.run(run_suite(json.loads(SUITE.read_text()), proxy.port, mode.endswith("shared")))
    passed = {}
    for kind, tests in results.items():
        failures = {name: why for name, why in tests.items() if why}
        passed[kind] = len(tests) - len(failures)
        print(
            f"{mode}, {kind}: {passed[kind]} of {len(tests)}",
            *failures.items() if kind != "check" else [],
            sep="\n  ",
        )
    assert passed["required"] == len(results["required"]) == required
    assert passed["optimal"] >= optimal
