"""The servers that the tests and benchmarks of the remote stores run against, all on loopback."""
