"""Benchmarks of crawlcache beside its peers. `bench/run` sets them up; see docs/benchmarks.md."""
