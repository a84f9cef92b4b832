"""Runs the test definitions of https://github.com/http-tests/cache-tests through a proxy."""
